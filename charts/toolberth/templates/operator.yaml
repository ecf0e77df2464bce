{{- $this := list . "operator" }}
{{- $name := include "toolberth.name" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "toolberth.metadata" $this | nindent 2 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "toolberth.metadata" $this | nindent 2 }}
spec:
  selector:
    {{- include "toolberth.selector" $this | nindent 4 }}
  ports:
    - {name: tls-table, port: 8443, targetPort: table, appProtocol: tls}
    {{- if include "toolberth.hasWebhook" . }}
    - {name: tls-webhook, port: 9443, targetPort: webhook, appProtocol: tls}
    {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "toolberth.metadata" $this | nindent 2 }}
spec:
  replicas: {{ int .Values.operator.replicas }}
  selector:
    matchLabels:
      {{- include "toolberth.selector" $this | nindent 6 }}
  template:
    metadata:
      {{- include "toolberth.podMetadata" $this | nindent 6 }}
    spec:
      {{- include "toolberth.pod" $this | nindent 6 }}
      containers:
        - {{- include "toolberth.container" $this | nindent 10 }}
          args:
            - operator
            - --log-level={{ .Values.logLevel }}
            - --namespace={{ .Release.Namespace }}
            - {{ .Values.issuerUrl | default (include "toolberth.gatewayUrl" .) | printf "--issuer-url=%s" | quote }}
            - {{ .Values.publicUrl | default (include "toolberth.gatewayUrl" .) | printf "--public-url=%s" | quote }}
            - --keys-secret={{ $name }}-keys
            - --ca-config-map={{ $name }}-ca
            - --lease={{ $name }}-operator
            {{- if include "toolberth.hasWebhook" . }}
            - --webhook-configuration={{ $name }}
            {{- end }}
            {{- if include "toolberth.bundlesValkey" . }}
            - --grow-claim={{ include "toolberth.valkeyClaim" . }}={{ .Values.valkey.storage.size }}
            {{- end }}
            {{- with .Values.watchNamespaces }}
            - --watch-namespaces={{ join "," . }}
            {{- end }}
            {{- with .Values.otlp.endpoint }}
            - {{ printf "--otlp-endpoint=%s" . | quote }}
            {{- end }}
            - --rotate-keys-every={{ .Values.signingKeys.rotateEvery }}
            - --key-overlap={{ .Values.signingKeys.overlap }}
            {{- if not .Values.rbac.toolSecrets }}
            - --no-tool-secrets
            {{- end }}
            - --gateway-service-account={{ $name }}-gateway
            {{- range $key, $value := include "toolberth.selector" (list . "gateway") | fromYaml }}
            - --gateway-labels={{ $key }}={{ $value }}
            {{- end }}
            {{- range $setting, $isAllowed := .Values.backends }}
            {{- if $isAllowed }}
            - --{{ kebabcase $setting }}
            {{- end }}
            {{- end }}
          {{- if or .Values.otlp.headersSecret .Values.operator.extraEnv }}
          env:
            {{- with .Values.otlp.headersSecret }}
            - {name: OTEL_EXPORTER_OTLP_HEADERS, valueFrom: {secretKeyRef: {{ toJson . }}}}
            {{- end }}
            {{- include "toolberth.items" .Values.operator.extraEnv | indent 12 }}
          {{- end }}
          ports:
            - {name: table, containerPort: 8443}
            - {name: metrics, containerPort: 9090}
            {{- if include "toolberth.hasWebhook" . }}
            - {name: webhook, containerPort: 9443}
            {{- end }}
          {{- with .Values.operator.extraVolumeMounts }}
          volumeMounts: {{ toJson . }}
          {{- end }}
      {{- with .Values.operator.extraVolumes }}
      volumes: {{ toJson . }}
      {{- end }}
