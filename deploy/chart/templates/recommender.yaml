{{- with .Values.recommender }}{{ if .enabled }}
{{- $rights := $.Files.Get "files/rights/recommender.yaml" | replace "holdfast-recommender-holdfast" (printf "holdfast-recommender-%s" .name) | fromYaml }}
{{- include "holdfast.part" (dict "root" $ "part" "recommender" "values" . "rights" $rights "args" (list (printf "--recommender-name=%s" .name))) }}
{{- end }}{{ end }}
