{{- /* Templates, since `helm upgrade` leaves a crds folder alone. `toolberth crds` writes the file. */}}
{{- if .Values.crds.enabled }}
{{- range .Files.Get "files/crds.yaml" | trimPrefix "---\n" | splitList "\n---\n" }}
{{- $definition := fromYaml . }}
{{- if $.Values.crds.keep }}
{{- $_ := set $definition.metadata "annotations" (dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false") }}
{{- end }}
---
{{ toYaml $definition }}
{{- end }}
{{- end }}
