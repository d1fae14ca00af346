{{/*
The text of a part's config file. Takes root, part and values. Helm's own check of the values cannot look
into text, so the file's schema is applied here, to text and to a mapping alike.
*/}}
{{- define "holdfast.config" -}}
{{- $config := .values.config | default "" | required (printf "give the %s its config, as with --set-file %s.config=FILE" .part .part) -}}
{{- $text := kindIs "string" $config | ternary $config (toYaml $config) -}}
{{- $parsed := fromYaml $text -}}
{{- with $parsed.Error }}{{ fail (printf "%s.config: %s" $.part .) }}{{ end -}}
{{- $schema := .root.Files.Get (printf "files/schemas/%s.yaml" .part) | fromYaml -}}
{{- with include "holdfast.violations" (dict "definitions" $schema.definitions "schema" $schema "value" $parsed "path" (printf "%s.config" .part)) -}}
{{- fail (printf "%s\n`holdfast validate` checks a config file in full." (splitList "\n" . | uniq | join "\n")) -}}
{{- end -}}
{{- $text -}}
{{- end }}

{{/*
A line for each way in which value, found at path, breaks a JSON Schema. It knows only the keywords that
files/schemas uses. Keys match in any case, as they do for the parts. Also takes definitions.
*/}}
{{- define "holdfast.violations" }}
{{- $s := .schema }}
{{- with get $s "$ref" }}{{ $s = get $.definitions (base .) }}{{ end }}
{{- $here := dict "definitions" .definitions "schema" $s "value" .value "path" .path }}
{{- if include "holdfast.mismatch" $here }}
{{- printf "\n%s %s" .path $s.description }}
{{- else }}
{{- range $s.allOf }}{{ include "holdfast.violations" (set (omit $here) "schema" .) }}{{ end }}
{{- if kindIs "slice" .value }}
{{- range $i, $item := ternary .value list (hasKey $s "items") }}
{{- include "holdfast.violations" (dict "definitions" $.definitions "schema" $s.items "value" $item "path" (printf "%s[%d]" $.path $i)) }}
{{- end }}
{{- else if kindIs "map" .value }}
{{- $keys := dict }}
{{- range $key, $item := .value }}
{{- $_ := set $keys (lower $key) true }}
{{- $schema := $s.additionalProperties }}
{{- range $name, $property := $s.properties }}{{ if eq (lower $name) (lower $key) }}{{ $schema = $property }}{{ end }}{{ end }}
{{- with $schema }}
{{- include "holdfast.violations" (dict "definitions" $.definitions "schema" . "value" $item "path" (printf "%s.%s" $.path $key)) }}
{{- end }}
{{- end }}
{{- range $s.required }}{{ if not (hasKey $keys (lower .)) }}{{ printf "\n%s.%s is required" $.path . }}{{ end }}{{ end }}
{{- end }}
{{- end }}
{{- end }}

{{/* Not empty if the value breaks a keyword for which the schema's description is the message. Takes the same. */}}
{{- define "holdfast.mismatch" }}
{{- $s := .schema }}
{{- $type := get (dict "map" "object" "slice" "array" "string" "string" "bool" "boolean" "invalid" "null") (kindOf .value) | default "number" }}
{{- with $s.type }}
{{- $whole := and (eq $type "number") (has "integer" .) (eq (floor $.value) (float64 $.value)) }}
{{- if not (or (has $type .) $whole) }}type{{ end }}
{{- end }}
{{- if and $s.enum (not (has .value $s.enum)) }}enum{{ end }}
{{- if and (eq $type "string") $s.pattern (not (regexMatch $s.pattern .value)) }}pattern{{ end }}
{{- if and (eq $type "number") (hasKey $s "exclusiveMinimum") (le (float64 .value) (float64 $s.exclusiveMinimum)) }}minimum{{ end }}
{{- if and (eq $type "number") (hasKey $s "maximum") (gt (float64 .value) (float64 $s.maximum)) }}maximum{{ end }}
{{- if and (eq $type "array") $s.minItems (lt (len .value) (int $s.minItems)) }}minItems{{ end }}
{{- if and (eq $type "object") $s.minProperties (lt (len .value) (int $s.minProperties)) }}minProperties{{ end }}
{{- if and (hasKey $s "not") (not (include "holdfast.violations" (set (omit .) "schema" $s.not))) }}not{{ end }}
{{- with $s.anyOf }}
{{- $any := false }}
{{- range . }}{{ $any = or $any (not (include "holdfast.violations" (set (omit $) "schema" .))) }}{{ end }}
{{- if not $any }}anyOf{{ end }}
{{- end }}
{{- if and (eq $type "array") $s.contains }}
{{- $any := false }}
{{- range .value }}{{ $any = or $any (not (include "holdfast.violations" (dict "definitions" $.definitions "schema" $s.contains "value" . "path" ""))) }}{{ end }}
{{- if not $any }}contains{{ end }}
{{- end }}
{{- end }}
