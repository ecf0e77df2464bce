{{- $this := list . "gateway" }}
{{- $name := include "toolberth.name" . }}
{{- if eq (toString .Values.enabled) "false" }}
{{- fail "enabled is false, but no parent chart has left this one out; give its dependency the condition toolberth.enabled" }}
{{- end }}
{{- $external := .Values.valkey.external }}
{{- if and (not $external.url) (or $external.passwordSecret $external.sentinelPasswordSecret $external.caSecret (eq (toString $external.waitForReplica) "false")) }}
{{- fail "valkey.external needs a url" }}
{{- end }}
{{- $valkey := include "toolberth.valkeyUrl" . }}
{{- $scaling := .Values.gateway.autoscaling }}
{{- $replicas := int (ternary $scaling.maxReplicas .Values.gateway.replicas $scaling.enabled) }}
{{- if and (gt $replicas 1) (not $valkey) }}
{{- fail "several gateways need a store: turn on valkey.bundled, set valkey.external.url, or set gateway.replicas to 1" }}
{{- end }}
{{- if gt (int .Values.gateway.replicas) $replicas }}
{{- fail "gateway.replicas is above gateway.autoscaling.maxReplicas" }}
{{- end }}
# It has no role: the gateway never talks to the API server.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "toolberth.metadata" $this | nindent 2 }}
automountServiceAccountToken: false
{{- /* With TLS, only that port is exposed; the plain one stays inside the cluster. */}}
{{- $ports := dict "gateway" (list "http" .Values.gateway.service.port) }}
{{- $exposed := ternary "gateway" "gateway-tls" (empty .Values.gateway.tlsSecret) }}
{{- if .Values.gateway.tlsSecret }}
{{- $_ := set $ports "gateway-tls" (list "https" 443) }}
{{- end }}
{{- range $service, $port := $ports }}
{{- $own := ternary $.Values.gateway.service dict (eq $service $exposed) }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "toolberth.metadata" (list $ $service) | nindent 2 }}
  {{- with $own.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $own.type | default "ClusterIP" }}
  selector:
    {{- include "toolberth.selector" $this | nindent 4 }}
  ports:
    - {name: {{ first $port }}, port: {{ last $port }}, targetPort: {{ first $port }}, appProtocol: {{ first $port }}}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "toolberth.metadata" $this | nindent 2 }}
spec:
  {{- if not $scaling.enabled }}
  replicas: {{ $replicas }}
  {{- end }}
  strategy: {rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}
  selector:
    matchLabels:
      {{- include "toolberth.selector" $this | nindent 6 }}
  template:
    metadata:
      {{- include "toolberth.podMetadata" $this | nindent 6 }}
    spec:
      {{- include "toolberth.pod" $this | nindent 6 }}
      # Five seconds for the Service to stop sending traffic, seven for the audit trail, and three for the collector.
      terminationGracePeriodSeconds: {{ add .Values.gateway.shutdownGraceSeconds 15 }}
      containers:
        - {{- include "toolberth.container" $this | nindent 10 }}
          args:
            - gateway
            - --log-level={{ .Values.logLevel }}
            - --operator={{ $name }}-operator.{{ .Release.Namespace }}.svc:8443
            - --ca-file=/etc/toolberth/ca/ca.crt
            - --token-file=/etc/toolberth/token/token
            - --max-body-bytes={{ int .Values.gateway.maxBodyBytes }}
            - --max-connections={{ int .Values.gateway.maxConnections }}
            - --header-timeout={{ .Values.gateway.headerTimeout }}
            - --shutdown-grace={{ int .Values.gateway.shutdownGraceSeconds }}s
            - --audit-retention={{ .Values.audit.retention }}
            {{- if $valkey }}
            {{- include "toolberth.valkeyArgs" . | indent 12 }}
            - --replicas={{ $replicas }}
            {{- end }}
            {{- if .Values.gateway.tlsSecret }}
            - "--tls-listen=[::]:8443"
            - --tls-cert-file=/etc/toolberth/tls/tls.crt
            - --tls-key-file=/etc/toolberth/tls/tls.key
            {{- end }}
            {{- if .Values.otlp.endpoint }}
            - {{ printf "--otlp-endpoint=%s" .Values.otlp.endpoint | quote }}
            - --trace-ratio={{ .Values.otlp.traceRatio }}
            {{- end }}
            {{- range .Values.gateway.allowedOrigins }}
            - {{ printf "--allowed-origin=%s" . | quote }}
            {{- end }}
          {{- if or (include "toolberth.valkeyEnv" .) (include "toolberth.auditEnv" .) .Values.otlp.headersSecret .Values.gateway.extraEnv }}
          env:
            {{- with .Values.otlp.headersSecret }}
            - {name: OTEL_EXPORTER_OTLP_HEADERS, valueFrom: {secretKeyRef: {{ toJson . }}}}
            {{- end }}
            {{- include "toolberth.valkeyEnv" . | indent 12 }}
            {{- include "toolberth.auditEnv" . | indent 12 }}
            {{- include "toolberth.items" .Values.gateway.extraEnv | indent 12 }}
          {{- end }}
          ports:
            - {name: http, containerPort: 8080}
            - {name: metrics, containerPort: 9090}
            {{- if .Values.gateway.tlsSecret }}
            - {name: https, containerPort: 8443}
            {{- end }}
          volumeMounts:
            - {name: ca, mountPath: /etc/toolberth/ca, readOnly: true}
            - {name: token, mountPath: /etc/toolberth/token, readOnly: true}
            {{- if .Values.gateway.tlsSecret }}
            - {name: tls, mountPath: /etc/toolberth/tls, readOnly: true}
            {{- end }}
            {{- if .Values.audit.urlSecret }}
            - {name: scratch, mountPath: /var/tmp}
            {{- end }}
            {{- include "toolberth.storeMounts" . | indent 12 }}
            {{- include "toolberth.items" .Values.gateway.extraVolumeMounts | indent 12 }}
      volumes:
        # The operator writes it on first start. A required volume would cost half a minute of kubelet back-off.
        - name: ca
          configMap: {name: {{ $name }}-ca, optional: true}
        - name: token
          projected:
            sources:
              - serviceAccountToken: {path: token, audience: toolberth-operator, expirationSeconds: 3600}
        {{- if .Values.audit.urlSecret }}
        # While the audit store lacks its index, each search builds one of its own here.
        - name: scratch
          emptyDir: {}
        {{- end }}
        {{- include "toolberth.storeVolumes" . | indent 8 }}
        {{- with .Values.gateway.tlsSecret }}
        - name: tls
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- include "toolberth.items" .Values.gateway.extraVolumes | indent 8 }}
{{- if $scaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "toolberth.metadata" $this | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $name }}-gateway}
  minReplicas: {{ int .Values.gateway.replicas }}
  maxReplicas: {{ $replicas }}
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: {{ int $scaling.cpuPercent }}}}
{{- end }}
