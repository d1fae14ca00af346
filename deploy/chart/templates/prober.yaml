{{- with .Values.prober }}{{ if .enabled }}
{{- $given := .args | default list | join " " }}
{{- if regexMatch "(^| )--?observe-only" $given }}
{{- fail "set prober.observeOnly in place of --observe-only, so that uninstalling releases no other prober's holds" }}
{{- end }}
{{- if regexMatch "(^| )--?tenant-namespaces" $given }}
{{- fail "set prober.tenantNamespaces in place of --tenant-namespaces, so that the prober's rights follow it" }}
{{- end }}
{{- if not .tenantNamespaces }}
{{- fail "set prober.tenantNamespaces to the namespaces that may enrol tenants, such as {blue,green} or {cluster-*}: whoever can label a Secret there chooses an address for the prober to call" }}
{{- end }}
{{- $namespaces := join "," .tenantNamespaces }}
{{- $rights := $.Files.Get "files/rights/prober.yaml" | fromYaml }}
{{- $hasPods := false }}
{{- range include "holdfast.dependents" $ | fromYamlArray }}
{{- $hasPods = or $hasPods (and (not .pause) (hasPrefix "apps/" .ref.apiVersion)) }}
{{- end }}
{{- if or .observeOnly (not $hasPods) (not (dig "stopPods" true .)) }}
{{- $kept := list }}
{{- range $rights.cluster }}
{{- if not (has (first .resources) (list "replicasets" "replicasets/scale" "pods")) }}{{ $kept = append $kept . }}{{ end }}
{{- end }}
{{- $_ := set $rights "cluster" $kept }}
{{- end }}
{{- $verbs := list "get" "list" "watch" }}
{{- $args := list "--kube-api-qps=20" "--kube-api-burst=100" (printf "--tenant-namespaces=%s" $namespaces) }}
{{- if .observeOnly }}
{{- $args = append $args "--observe-only" }}
{{- $rights = pick $rights "cluster" }}
{{- else }}
{{- $verbs = append $verbs "patch" }}
{{- end }}
{{- if contains "*" $namespaces }}
{{- $_ := include "holdfast.dependentRules" (dict "root" $ "verbs" $verbs) | fromYamlArray | uniq | concat $rights.cluster | set $rights "cluster" }}
{{- else }}
{{- include "holdfast.narrowRights" (dict "root" $ "rights" $rights "verbs" $verbs) }}
{{- end }}
{{- $part := dict "root" $ "part" "prober" "values" . "rights" $rights "args" $args }}
{{- include "holdfast.part" (set $part "config" (include "holdfast.config" $part)) }}
{{- end }}{{ end }}
