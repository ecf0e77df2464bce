{{/* What every name starts with. It leaves room for the longest suffix within 63 characters. */}}
{{- define "toolberth.name" -}}
{{- ternary .Release.Name (printf "%s-toolberth" .Release.Name) (contains "toolberth" .Release.Name) | trunc 50 | trimSuffix "-" -}}
{{- end }}

{{- define "toolberth.gatewayUrl" -}}
http://{{ include "toolberth.name" . }}-gateway.{{ .Release.Namespace }}.svc:{{ .Values.gateway.service.port }}
{{- end }}

{{- define "toolberth.bundlesValkey" -}}
{{- if and .Values.valkey.bundled (not .Values.valkey.external.url) }}true{{ end -}}
{{- end }}

{{/* Takes a list: the root context, and an image. A name starts with a registry if its first part has a dot or a port, or is localhost. */}}
{{- define "toolberth.mirrored" -}}
{{- $mirror := ((first .).Values.global).imageRegistry | default "" | trimSuffix "/" -}}
{{- if contains "://" $mirror }}{{ fail "global.imageRegistry must be HOST or HOST/PATH, with no scheme" }}{{ end -}}
{{- if or (not $mirror) (hasPrefix (printf "%s/" $mirror) (last .)) -}}
{{- last . -}}
{{- else -}}
{{- $mirror }}/{{ regexReplaceAll "^(localhost|[^/]*[.:][^/]*)/" (last .) "" -}}
{{- end -}}
{{- end }}

{{- define "toolberth.image" -}}
{{- include "toolberth.mirrored" (list . .Values.image.repository) }}:{{ .Values.image.tag | default .Chart.AppVersion -}}
{{- end }}

{{- define "toolberth.newestValkeyImage" -}}
{{- include "toolberth.mirrored" (list . (index .Chart.Annotations "toolberth.dev/valkey-image")) -}}
{{- end }}

{{- define "toolberth.valkeyImage" -}}
{{- $running := "" -}}
{{- with lookup "apps/v1" "StatefulSet" .Release.Namespace (printf "%s-valkey" (include "toolberth.name" .)) -}}
{{- range .spec.template.spec.containers }}{{ if eq .name "valkey" }}{{ $running = .image }}{{ end }}{{ end -}}
{{- end -}}
{{- with .Values.valkey.image -}}
{{- include "toolberth.mirrored" (list $ .) -}}
{{- else -}}
{{- $running | default (include "toolberth.newestValkeyImage" .) -}}
{{- end -}}
{{- end }}

{{/* On unless it is turned off, since `helm upgrade --reuse-values` brings no default for a new value. */}}
{{- define "toolberth.hasWebhook" -}}
{{- if ne (toString (.Values.webhook).enabled) "false" }}true{{ end -}}
{{- end }}

{{- define "toolberth.publicHost" -}}
{{- $host := regexReplaceAll ":[0-9]+$" (urlParse (required "an Ingress or HTTPRoute needs publicUrl" .Values.publicUrl)).host "" -}}
{{- if regexMatch "^[0-9.]+$|:" $host }}
{{- fail "an Ingress or HTTPRoute needs a name in publicUrl, not an address" }}
{{- end -}}
{{- lower $host | quote -}}
{{- end }}

{{/* Takes a list, and continues one that is being written. */}}
{{- define "toolberth.items" -}}
{{- range . }}
- {{ toJson . }}
{{- end }}
{{- end }}

{{/* The rest take a list: the root context, and "gateway", "operator" or "valkey". */}}
{{- define "toolberth.selector" -}}
app.kubernetes.io/name: toolberth
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "toolberth.labels" -}}
{{ include "toolberth.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{- define "toolberth.metadata" -}}
name: {{ include "toolberth.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "toolberth.labels" . | nindent 2 }}
{{- end }}

{{- define "toolberth.podMetadata" -}}
{{- $own := get (first .).Values (last .) -}}
labels:
  {{- merge (include "toolberth.labels" . | fromYaml) $own.podLabels | toYaml | nindent 2 }}
{{- $scrape := ternary (dict "prometheus.io/scrape" "true" "prometheus.io/port" "9090") dict (and (first .).Values.monitoring.annotations (not (first .).Values.monitoring.serviceMonitor)) }}
{{- with merge dict $own.podAnnotations $scrape }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "toolberth.pod" -}}
{{- $root := first . -}}
serviceAccountName: {{ include "toolberth.name" $root }}-{{ last . }}
enableServiceLinks: false
securityContext:
  {{- $security := $root.Values.podSecurityContext | default dict }}
  {{- ternary (omit $security "runAsUser" "runAsGroup" "fsGroup") $security (eq (toString $root.Values.platformAssignsIds) "true") | toYaml | nindent 2 }}
{{- /* Other charts take a global Secret as a name or as {name: NAME}, so a parent chart may have either. */}}
{{- $pullSecrets := list }}
{{- range concat ($root.Values.image.pullSecrets | default list) (($root.Values.global).imagePullSecrets | default list) }}
{{- $pullSecrets = append $pullSecrets (ternary . (dict "name" .) (kindIs "map" .)) }}
{{- end }}
{{- with uniq $pullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
topologySpreadConstraints:
  {{- $selector := include "toolberth.selector" . | fromYaml | toJson }}
  {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
  - {topologyKey: {{ . }}, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {{ $selector }}}}
  {{- end }}
{{- range $field, $value := pick (get $root.Values (last .)) "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with $value }}
{{ $field }}:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}

{{- define "toolberth.container" -}}
{{- $root := first . -}}
name: {{ last . }}
image: {{ include "toolberth.image" $root | quote }}
imagePullPolicy: {{ $root.Values.image.pullPolicy }}
securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
readinessProbe:
  httpGet: {path: /readyz, port: metrics}
  periodSeconds: 2
  timeoutSeconds: 2
livenessProbe:
  httpGet: {path: /healthz, port: metrics}
  timeoutSeconds: 5
resources:
  {{- toYaml (get $root.Values (last .)).resources | nindent 2 }}
{{- end }}
