{{- with .Values.weeder }}{{ if .enabled }}
{{- $part := dict "root" $ "part" "weeder" "values" . "rights" ($.Files.Get "files/rights/weeder.yaml" | fromYaml) }}
{{- include "holdfast.part" (set $part "config" (include "holdfast.config" $part)) }}
{{- end }}{{ end }}
