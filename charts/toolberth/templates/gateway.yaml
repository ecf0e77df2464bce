{{- $this := list . "gateway" }}
{{- $name := include "toolberth.name" . }}
# It has no role: the gateway never talks to the API server.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "toolberth.metadata" $this | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Service
metadata:
  {{- include "toolberth.metadata" $this | nindent 2 }}
  {{- with .Values.gateway.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.gateway.service.type }}
  selector:
    {{- include "toolberth.selector" $this | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.gateway.service.port }}, targetPort: http, appProtocol: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "toolberth.metadata" $this | nindent 2 }}
spec:
  replicas: 1
  selector:
    matchLabels:
      {{- include "toolberth.selector" $this | nindent 6 }}
  template:
    metadata:
      {{- include "toolberth.podMetadata" $this | nindent 6 }}
    spec:
      {{- include "toolberth.pod" $this | nindent 6 }}
      # Five seconds for the Service to stop sending traffic, and five for the audit log.
      terminationGracePeriodSeconds: {{ add .Values.gateway.shutdownGraceSeconds 10 }}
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
            {{- range .Values.gateway.allowedOrigins }}
            - {{ printf "--allowed-origin=%s" . | quote }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
            - {name: metrics, containerPort: 9090}
          volumeMounts:
            - {name: ca, mountPath: /etc/toolberth/ca, readOnly: true}
            - {name: token, mountPath: /etc/toolberth/token, readOnly: true}
      volumes:
        # The operator writes it on first start. A required volume would cost half a minute of kubelet back-off.
        - name: ca
          configMap: {name: {{ $name }}-ca, optional: true}
        - name: token
          projected:
            sources:
              - serviceAccountToken: {path: token, audience: toolberth-operator, expirationSeconds: 3600}
