{{/* A quantity such as 2Gi or 500M, in bytes. */}}
{{- define "toolberth.bytes" -}}
{{- $units := dict "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 -}}
{{- mulf (regexFind "^[0-9.]+" .) (get $units (regexFind "[a-zA-Z]*$" .)) | int64 -}}
{{- end }}

{{- define "toolberth.valkeyClaim" -}}
data-{{ include "toolberth.name" . }}-valkey-0
{{- end }}

{{/*
The size for the StatefulSet's claim template, which cannot change: an existing one keeps its own, and the operator grows
the claim itself. Any other change of the volume fails here, before Helm has changed anything.
*/}}
{{- define "toolberth.templateSize" -}}
{{- $wanted := .Values.valkey.storage -}}
{{- $name := printf "%s-valkey" (include "toolberth.name" .) -}}
{{- $existing := lookup "apps/v1" "StatefulSet" .Release.Namespace $name -}}
{{- if not $existing -}}
{{- $wanted.size -}}
{{- else -}}
{{- $template := (first $existing.spec.volumeClaimTemplates).spec -}}
{{- $before := dig "metadata" "annotations" "toolberth.dev/storage" $template.resources.requests.storage $existing -}}
{{- $growth := sub (include "toolberth.bytes" $wanted.size) (include "toolberth.bytes" $before) -}}
{{- $claim := include "toolberth.valkeyClaim" . -}}
{{- $problem := "" -}}
{{- if ne ($template.storageClassName | default "") $wanted.className -}}
{{- $problem = "valkey.storage.className cannot change" -}}
{{- else if lt $growth 0 -}}
{{- $problem = printf "valkey.storage.size cannot shrink from %s" $before -}}
{{- else if gt $growth 0 -}}
{{- with dig "spec" "storageClassName" "" (lookup "v1" "PersistentVolumeClaim" .Release.Namespace $claim) -}}
{{- if not (lookup "storage.k8s.io/v1" "StorageClass" "" .).allowVolumeExpansion -}}
{{- $problem = printf "valkey.storage.size cannot grow, since StorageClass %s does not allow volume expansion" . -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- with $problem -}}
{{- fail (printf "%s. Put the value back, or move to a new volume: run kubectl -n %s delete statefulset/%s pvc/%s, and upgrade again. That forgets all idempotency keys, approvals, sessions, linked accounts and rate limits, so a retried write can run twice." . $.Release.Namespace $name $claim) -}}
{{- end -}}
{{- $template.resources.requests.storage -}}
{{- end -}}
{{- end }}
