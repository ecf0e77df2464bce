# Health checks for Argo CD:
#   kubectl -n argocd patch configmap argocd-cm --patch-file examples/argocd-health.yaml
data:
  resource.customizations.health.toolberth.dev_AgentTenant: &ready |
    local status = obj.status or {}
    for _, condition in ipairs(status.conditions or {}) do
      if condition.type == "Ready" and condition.observedGeneration == obj.metadata.generation then
        local health = "Degraded"
        if condition.status == "True" then
          health = "Healthy"
        elseif condition.reason == "Pending" then
          health = "Progressing"
        end
        return { status = health, message = condition.message }
      end
    end
    return { status = "Progressing", message = "Waiting for the operator." }
  resource.customizations.health.toolberth.dev_AgentTool: *ready
  resource.customizations.health.toolberth.dev_AgentToolSet: *ready
