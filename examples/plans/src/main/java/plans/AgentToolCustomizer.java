package plans;

import io.swagger.v3.oas.models.Operation;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.springdoc.core.customizers.GlobalOperationCustomizer;
import org.springframework.stereotype.Component;
import org.springframework.web.method.HandlerMethod;

/** Writes each {@link AgentTool} into the OpenAPI document as x-agent-tool. */
@Component
class AgentToolCustomizer implements GlobalOperationCustomizer {
  @Override
  public Operation customize(Operation operation, HandlerMethod method) {
    AgentTool tool = method.getMethodAnnotation(AgentTool.class);
    if (tool != null) {
      Map<String, Object> mark =
          new HashMap<>(Map.of("description", tool.value(), "name", tool.name(), "risk", tool.risk()));
      mark.values().removeIf(""::equals);
      mark.put("scopes", List.of(tool.scopes()));
      operation.addExtension("x-agent-tool", mark);
    }
    return operation;
  }
}
