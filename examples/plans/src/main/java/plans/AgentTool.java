package plans;

import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;

/** Publishes a controller method as a tool. Copy this file and {@link AgentToolCustomizer} into your service. */
@Target(ElementType.METHOD)
@Retention(RetentionPolicy.RUNTIME)
public @interface AgentTool {
  /** Tells the model what the tool does. Default: the operation's own prose. */
  String value() default "";

  /** Default: from the method's name. */
  String name() default "";

  /** Read, Write or Destructive. Default: from the HTTP method. */
  String risk() default "";

  /** Needed by the caller, beside those of the set. */
  String[] scopes() default {};
}
