{{- with .Values.prober }}{{ if .enabled }}
{{- if regexMatch "(^| )--?observe-only" (.args | default list | join " ") }}
{{- fail "set prober.observeOnly in place of --observe-only, so that uninstalling releases no other prober's holds" }}
{{- end }}
{{- $rights := $.Files.Get "files/rights/prober.yaml" | fromYaml }}
{{- $verbs := list "get" "list" "watch" }}
{{- $args := list "--kube-api-qps=20" "--kube-api-burst=100" }}
{{- if .observeOnly }}
{{- $args = append $args "--observe-only" }}
{{- $rights = pick $rights "cluster" }}
{{- else }}
{{- $verbs = append $verbs "patch" }}
{{- end }}
{{- $_ := include "holdfast.dependentRules" (dict "root" $ "verbs" $verbs) | fromYamlArray | uniq | concat $rights.cluster | set $rights "cluster" }}
{{- $part := dict "root" $ "part" "prober" "values" . "rights" $rights "args" $args }}
{{- include "holdfast.part" (set $part "config" (include "holdfast.config" $part)) }}
{{- end }}{{ end }}
