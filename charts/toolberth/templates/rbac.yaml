{{- $this := list . "operator" }}
{{- $name := include "toolberth.name" . }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-operator
  labels:
    {{- include "toolberth.labels" $this | nindent 4 }}
rules:
  - {apiGroups: [toolberth.dev], resources: [agenttenants, agenttools, agenttoolsets], verbs: [list, watch]}
  # The tools that sets own, and the documents that they name.
  - {apiGroups: [toolberth.dev], resources: [agenttools], verbs: [create, patch, delete]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get]}
  - {apiGroups: [toolberth.dev], resources: [agenttenants/status, agenttools/status, agenttoolsets/status], verbs: [patch]}
  - {apiGroups: [""], resources: [namespaces, services], verbs: [list, watch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {nonResourceURLs: [/.well-known/openid-configuration, /openid/v1/jwks], verbs: [get]}
  {{- if .Values.rbac.toolSecrets }}
  - {apiGroups: [""], resources: [secrets], verbs: [list, watch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "toolberth.metadata" $this | nindent 2 }}
rules:
  # The tenants' Secrets, and its own keys. RBAC cannot limit `create` by name.
  - {apiGroups: [""], resources: [secrets], verbs: [list, watch, create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ $name }}-keys], verbs: [get, update]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [{{ $name }}-ca], verbs: [create, patch]}
  # Which gateways are ready.
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
{{- range $kind := list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}-operator
  {{- if eq $kind "Role" }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- end }}
  labels:
    {{- include "toolberth.labels" $this | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}-operator}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}-operator, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
{{- if .Values.rbac.aggregate }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-view
  labels:
    {{- include "toolberth.labels" $this | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [toolberth.dev], resources: [agenttools, agenttoolsets], verbs: [get, list, watch]}
---
# Neither tenants nor status: a tool's status records who owns its name.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-edit
  labels:
    {{- include "toolberth.labels" $this | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - {apiGroups: [toolberth.dev], resources: [agenttools, agenttoolsets], verbs: [create, update, patch, delete, deletecollection]}
{{- end }}
