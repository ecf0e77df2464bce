{{- $this := list . "gateway" }}
{{- $service := printf "%s-gateway" (include "toolberth.name" .) }}
{{- $paths := list "/t" "/.well-known/oauth-protected-resource" "/.well-known/oauth-authorization-server/t" "/.well-known/openid-configuration/t" }}
{{- if .Values.ingress.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "toolberth.metadata" $this | nindent 2 }}
  {{- with .Values.ingress.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .Values.ingress.tlsSecret }}
  tls:
    - {secretName: {{ quote . }}, hosts: [{{ include "toolberth.publicHost" $ }}]}
  {{- end }}
  rules:
    - host: {{ include "toolberth.publicHost" . }}
      http:
        paths:
          {{- range $paths }}
          - path: {{ . }}
            pathType: {{ $.Values.ingress.pathType | default (ternary "ImplementationSpecific" "Prefix" (contains "nginx" $.Values.ingress.className)) }}
            backend: {service: {name: {{ $service }}, port: {name: http}}}
          {{- end }}
{{- end }}
{{- if .Values.httpRoute.enabled }}
{{- if not .Values.httpRoute.parentRefs }}
{{- fail "httpRoute needs parentRefs" }}
{{- end }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  {{- include "toolberth.metadata" $this | nindent 2 }}
spec:
  parentRefs: {{ toJson .Values.httpRoute.parentRefs }}
  hostnames: [{{ include "toolberth.publicHost" . }}]
  rules:
    - matches:
        {{- range $paths }}
        - path: {type: PathPrefix, value: {{ . }}}
        {{- end }}
      # Streams of notifications stay open, and the gateway has timeouts of its own.
      timeouts: {request: 0s}
      backendRefs:
        - {group: "", kind: Service, name: {{ $service }}, port: {{ .Values.gateway.service.port }}, weight: 1}
{{- end }}
