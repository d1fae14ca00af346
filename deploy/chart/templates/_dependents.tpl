{{/* The dependents in the prober's config, as a list. Takes the root. */}}
{{- define "holdfast.dependents" }}
{{- $config := include "holdfast.config" (dict "root" . "part" "prober" "values" .Values.prober) | fromYaml }}
{{- range $i, $dependent := $config.dependentResourceInfos | default "" | required "prober.config has no dependentResourceInfos" }}
{{- $ref := .ref | default dict }}
{{- if not (and $ref.apiVersion $ref.kind) }}
{{- fail (printf "prober.config: dependentResourceInfos[%d] needs ref.apiVersion and ref.kind" $i) }}
{{- end }}
{{- end }}
{{- toYaml $config.dependentResourceInfos }}
{{- end }}

{{/*
The rules for the dependents in the prober's config, as a list. Takes root, and verbs: those on a
dependent's own resource. A name that is the same for every tenant limits them, unless anyName is set.
Given dependents, they are for those alone.
*/}}
{{- define "holdfast.dependentRules" }}
{{- $values := .root.Values.prober }}
{{- range .dependents | default (include "holdfast.dependents" .root | fromYamlArray) }}
{{- $ref := .ref }}
{{- $group := regexReplaceAll "/?[^/]*$" $ref.apiVersion "" }}
{{- $resource := get ($values.plurals | default dict) $ref.kind | default (include "holdfast.plural" $ref.kind) }}
{{- $rule := dict "apiGroups" (list $group) }}
{{- if and $ref.name (not (contains "$(TENANT)" $ref.name)) (not $.anyName) }}
{{- $_ := set $rule "resourceNames" (list $ref.name) }}
{{- end }}
- {{ merge (dict "resources" (list $resource) "verbs" $.verbs) $rule | toJson }}
{{- $scaling := without $.verbs "list" "watch" }}
{{- if and $scaling (not (or .pause (has $group (list "" "apps")))) }}
- {{ merge (dict "resources" (list (printf "%s/scale" $resource)) "verbs" $scaling) $rule | toJson }}
{{- end }}
{{- end }}
{{- end }}

{{/*
Changes the prober's rights for tenantNamespaces without a pattern, and adds those on its dependents. Takes
root, rights and verbs. One watch of a dependent serves all tenants, so list and watch stay cluster-wide.
*/}}
{{- define "holdfast.narrowRights" }}
{{- $cluster := list }}
{{- $tenant := list }}
{{- $elsewhere := dict }}
{{- range .rights.cluster }}
{{- if has (first .resources) (list "secrets" "replicasets" "replicasets/scale" "pods") }}{{ $tenant = append $tenant . }}{{ else }}{{ $cluster = append $cluster . }}{{ end }}
{{- end }}
{{- $cluster = include "holdfast.dependentRules" (dict "root" .root "verbs" (list "list" "watch")) | fromYamlArray | concat $cluster }}
{{- range include "holdfast.dependents" .root | fromYamlArray }}
{{- $rules := include "holdfast.dependentRules" (dict "root" $.root "verbs" (without $.verbs "list" "watch") "dependents" (list .)) | fromYamlArray }}
{{- $namespace := (.outside | default dict).namespace | default "" | toString }}
{{- if not .outside }}
{{- $tenant = concat $tenant $rules }}
{{- else if and $namespace (not (contains "$(TENANT)" $namespace)) }}
{{- $_ := concat (get $elsewhere $namespace | default list) $rules | uniq | set $elsewhere $namespace }}
{{- else }}
{{- $cluster = concat $cluster $rules }}
{{- end }}
{{- end }}
{{- range .root.Values.prober.tenantNamespaces }}
{{- $_ := concat (get $elsewhere . | default list) $tenant | uniq | set $elsewhere . }}
{{- end }}
{{- $_ := set .rights "cluster" (uniq $cluster) }}
{{- $_ := set .rights "elsewhere" $elsewhere }}
{{- end }}

{{- define "holdfast.plural" -}}
{{- $kind := lower . -}}
{{- if regexMatch "(s|x|z|ch|sh)$" $kind }}{{ $kind }}es
{{- else if regexMatch "[^aeiou]y$" $kind }}{{ trimSuffix "y" $kind }}ies
{{- else }}{{ $kind }}s
{{- end -}}
{{- end }}
