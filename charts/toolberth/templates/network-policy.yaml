{{- /* Only ingress is limited: what a gateway may call is decided by the tools. */}}
{{- if .Values.networkPolicy.enabled }}
{{- $gateways := list (dict "podSelector" (dict "matchLabels" (include "toolberth.selector" (list . "gateway") | fromYaml))) }}
{{- $metrics := list .Values.networkPolicy.scrapers 9090 }}
{{- $rules := dict "gateway" (list (list .Values.networkPolicy.clients 8080 8443) $metrics) "operator" (list (list $gateways 8443) $metrics) }}
{{- /* The API server's address differs from cluster to cluster, and the webhook tells a stranger nothing. */}}
{{- if include "toolberth.hasWebhook" . }}
{{- $_ := set $rules "operator" (append $rules.operator (list (list) 9443)) }}
{{- end }}
{{- if include "toolberth.bundlesValkey" . }}
{{- $_ := set $rules "valkey" (list (list $gateways 6379)) }}
{{- end }}
{{- range $component, $admitted := $rules }}
{{- with $.Values.networkPolicy.extraPorts }}
{{- $admitted = append $admitted (prepend . (list)) }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "toolberth.metadata" (list $ $component) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "toolberth.selector" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- range $admitted }}
    - ports:
        {{- range rest . }}
        - {protocol: TCP, port: {{ . }}}
        {{- end }}
      {{- with first . }}
      from: {{ toJson . }}
      {{- end }}
    {{- end }}
{{- end }}
{{- end }}
