{{- $this := list . "metrics" }}
{{- $metadata := include "toolberth.metadata" $this | fromYaml }}
{{- $_ := merge $metadata.labels .Values.monitoring.labels }}
{{- if .Values.monitoring.serviceMonitor }}
---
# Of its own, so that a LoadBalancer for the gateway does not expose metrics.
apiVersion: v1
kind: Service
metadata: {{ toJson $metadata }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{ omit (include "toolberth.selector" $this | fromYaml) "app.kubernetes.io/component" | toJson }}
  ports:
    - {name: http-metrics, port: 9090, targetPort: metrics, appProtocol: http}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{ toJson $metadata }}
spec:
  selector:
    matchLabels:
      {{- include "toolberth.selector" $this | nindent 6 }}
  endpoints:
    - port: http-metrics
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{ toJson $metadata }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
{{- $_ := set $metadata.labels "grafana_dashboard" "1" }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{ toJson $metadata }}
data:
  toolberth.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
