{{/*
The rules for the dependents in the prober's config, as a list. Takes root, and verbs: those on a
dependent's own resource. A name that is the same for every tenant limits them, unless anyName is set.
*/}}
{{- define "holdfast.dependentRules" }}
{{- $values := .root.Values.prober }}
{{- $config := include "holdfast.config" (dict "part" "prober" "values" $values) | fromYaml }}
{{- with $config.Error }}{{ fail (printf "prober.config: %s" .) }}{{ end }}
{{- range $i, $dependent := $config.dependentResourceInfos | default "" | required "prober.config has no dependentResourceInfos" }}
{{- $ref := .ref | default dict }}
{{- if not (and $ref.apiVersion $ref.kind) }}
{{- fail (printf "prober.config: dependentResourceInfos[%d] needs ref.apiVersion and ref.kind" $i) }}
{{- end }}
{{- $group := regexReplaceAll "/?[^/]*$" $ref.apiVersion "" }}
{{- $resource := get ($values.plurals | default dict) $ref.kind | default (include "holdfast.plural" $ref.kind) }}
{{- $rule := dict "apiGroups" (list $group) }}
{{- if and $ref.name (not (contains "$(TENANT)" $ref.name)) (not $.anyName) }}
{{- $_ := set $rule "resourceNames" (list $ref.name) }}
{{- end }}
- {{ merge (dict "resources" (list $resource) "verbs" $.verbs) $rule | toJson }}
{{- if not (or .pause (has $group (list "" "apps"))) }}
- {{ merge (dict "resources" (list (printf "%s/scale" $resource)) "verbs" (without $.verbs "list" "watch")) $rule | toJson }}
{{- end }}
{{- end }}
{{- end }}

{{- define "holdfast.plural" -}}
{{- $kind := lower . -}}
{{- if regexMatch "(s|x|z|ch|sh)$" $kind }}{{ $kind }}es
{{- else if regexMatch "[^aeiou]y$" $kind }}{{ trimSuffix "y" $kind }}ies
{{- else }}{{ $kind }}s
{{- end -}}
{{- end }}
