package plans;

import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.boot.context.properties.ConfigurationPropertiesScan;

@SpringBootApplication
@ConfigurationPropertiesScan
public class PlansApplication {
  public static void main(String[] arguments) {
    SpringApplication.run(PlansApplication.class, arguments);
  }
}
