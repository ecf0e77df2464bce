# A tenant, a work-order service and its four tools. docs/quickstart.md walks through it, and `toolberth demo` runs it.
# It expects a release named toolberth in the namespace toolberth.

# The platform team's part: who may publish, and who may call.
apiVersion: toolberth.dev/v1alpha1
kind: AgentTenant
metadata:
  name: acme
spec:
  instructions: Work orders of the support department.
  namespaces:
    names: [support]
  authentication:
    issuers:
      # Stands in for an identity provider: `toolberth demo token` signs tokens with this Secret.
      - url: https://quickstart.invalid
        audiences: [toolberth-acme]
        sharedSecret: {name: quickstart-login, key: secret}
  risk:
    write: Allow
    destructive: Allow
---
# The service as its team already runs it. It trusts the tenant's assertions as one more issuer.
apiVersion: v1
kind: Namespace
metadata:
  name: support
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: workorders
  namespace: support
spec:
  selector:
    matchLabels: {app: workorders}
  template:
    metadata:
      labels: {app: workorders}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: workorders
          image: toolberth:0.3.0
          args:
            - demo
            - service
            - --listen=0.0.0.0:8080
            - --issuer=http://toolberth-gateway.toolberth.svc:8080/t/acme
            - --audience=workorders.support
          readinessProbe:
            httpGet: {path: /healthz, port: 8080}
            periodSeconds: 2
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
---
apiVersion: v1
kind: Service
metadata:
  name: workorders
  namespace: support
spec:
  selector: {app: workorders}
  ports:
    - {name: http, port: 8080}
---
# That team's part: one AgentTool for each operation that agents may use.
apiVersion: toolberth.dev/v1alpha1
kind: AgentTool
metadata:
  name: workorder-list
  namespace: support
spec:
  tenants: [acme]
  description: List the work orders that the signed-in user may see.
  scopes: ["workorder:read"]
  inputSchema:
    type: object
    properties:
      assignee: {type: string, description: Only the orders assigned to this user.}
  backend:
    service: {name: workorders, port: http}
    http: {method: GET, path: /orders}
---
apiVersion: toolberth.dev/v1alpha1
kind: AgentTool
metadata:
  name: workorder-get
  namespace: support
spec:
  tenants: [acme]
  description: Look up one work order by its id.
  scopes: ["workorder:read"]
  inputSchema:
    type: object
    required: [id]
    properties:
      id: {type: string, examples: [WO-2001]}
  backend:
    service: {name: workorders, port: http}
    http: {method: GET, path: "/orders/{id}"}
---
apiVersion: toolberth.dev/v1alpha1
kind: AgentTool
metadata:
  name: workorder-escalate
  namespace: support
spec:
  tenants: [acme]
  description: Set the priority of a work order, from 1 (most urgent) to 5.
  scopes: ["workorder:write"]
  inputSchema:
    type: object
    required: [id, priority]
    properties:
      id: {type: string, examples: [WO-2001]}
      priority: {type: integer, minimum: 1, maximum: 5}
  rateLimits:
    - {requests: 10, period: 1h}
  backend:
    service: {name: workorders, port: http}
    http: {method: POST, path: "/orders/{id}/escalate"}
---
apiVersion: toolberth.dev/v1alpha1
kind: AgentTool
metadata:
  name: workorder-delete
  namespace: support
spec:
  tenants: [acme]
  description: Delete a work order for good.
  scopes: ["workorder:write"]
  inputSchema:
    type: object
    required: [id]
    properties:
      id: {type: string, examples: [WO-2003]}
  backend:
    service: {name: workorders, port: http}
    http: {method: DELETE, path: "/orders/{id}"}
