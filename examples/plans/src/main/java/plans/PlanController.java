package plans;

import jakarta.validation.constraints.Max;
import jakarta.validation.constraints.Min;
import java.security.Principal;
import java.util.List;
import org.springframework.http.HttpStatus;
import org.springframework.security.access.prepost.PreAuthorize;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.server.ResponseStatusException;

@RestController
class PlanController {
  record ApiResponse<T>(int code, String message, T data) {
    static <T> ApiResponse<T> of(T data) {
      return new ApiResponse<>(0, "ok", data);
    }
  }

  record Page<T>(List<T> items, long total) {}

  record Plan(Long id, String product, int quantity) {}

  record Review(Long planId, String reviewer) {}

  private static final List<Plan> PLANS =
      List.of(new Plan(9_007_199_254_740_993L, "Pump housing", 400), new Plan(17L, "Valve seat", 1200));

  @AgentTool("List the production plans.")
  @GetMapping("/plans")
  @PreAuthorize("hasAuthority('SCOPE_plans:read')")
  ApiResponse<Page<Plan>> listPlans(@RequestParam(defaultValue = "20") @Min(1) @Max(100) int size) {
    return ApiResponse.of(new Page<>(PLANS.stream().limit(size).toList(), PLANS.size()));
  }

  @AgentTool("Look up a production plan by its id.")
  @GetMapping("/plans/{id}")
  @PreAuthorize("hasAuthority('SCOPE_plans:read')")
  ApiResponse<Plan> getPlan(@PathVariable Long id) {
    return ApiResponse.of(find(id));
  }

  @PostMapping("/plans/{id}/review")
  @PreAuthorize("hasRole('planner')")
  ApiResponse<Review> reviewPlan(@PathVariable Long id, Principal reviewer) {
    return ApiResponse.of(new Review(find(id).id(), reviewer.getName()));
  }

  private static Plan find(Long id) {
    return PLANS.stream()
        .filter(plan -> plan.id().equals(id))
        .findFirst()
        .orElseThrow(() -> new ResponseStatusException(HttpStatus.NOT_FOUND));
  }
}
