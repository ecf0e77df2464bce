# A tenant for trying a service under `toolberth serve`, which listens on this computer alone.
# Its one API key is public. Do not apply this file to a cluster.
apiVersion: toolberth.dev/v1alpha1
kind: AgentTenant
metadata:
  name: acme
spec:
  namespaces:
    names: [support]
  authentication:
    issuers:
      - apiKeys:
          - subject: developer
            secret: {name: sandbox, key: key}
            scopes: ["plans:read"]
  risk:
    write: Allow
---
apiVersion: v1
kind: Secret
metadata:
  name: sandbox
  labels: {toolberth.dev/credential: "true"}
stringData:
  key: public-key-of-the-toolberth-sandbox
