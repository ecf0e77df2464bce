apiVersion: v2
name: toolberth
description: Publishes services in a Kubernetes cluster as governed MCP tools
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.33.0-0"
keywords: [mcp, gateway, operator]
annotations:
  # What a new bundled Valkey runs, unless valkey.image says otherwise.
  toolberth.dev/valkey-image: docker.io/valkey/valkey:9.1.4
