{{/* The name of a part's ServiceAccount. Takes root, part and values. */}}
{{- define "holdfast.accountName" -}}
{{- $account := .values.serviceAccount | default dict -}}
{{- if and (not (dig "create" true $account)) (not $account.name) -}}
{{- fail (printf "the ServiceAccount of the %s has create: false, and so needs the name of one that exists" .part) -}}
{{- end -}}
{{- $account.name | default (include "holdfast.name" .) -}}
{{- end }}

{{/*
A ServiceAccount and its rights. Takes the same, annotations, and rights as in files/rights. Those may also
have `elsewhere`: rules by the namespace in which they apply.
*/}}
{{- define "holdfast.account" }}
{{- $object := pick . "root" "part" "annotations" }}
{{- $account := .values.serviceAccount | default dict }}
{{- $name := include "holdfast.accountName" . }}
{{- if dig "create" true $account }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "holdfast.metadata" (dict "root" .root "part" .part "name" $name "annotations" (merge (dict) (.annotations | default dict) ($account.annotations | default dict))) }}
{{- end }}
{{- if dig "create" true (.root.Values.rbac | default dict) }}
{{- include "holdfast.role" (merge (dict "account" $name "rules" .rights.cluster "clusterScoped" true) $object) }}
{{- include "holdfast.role" (merge (dict "account" $name "rules" .rights.namespace) $object) }}
{{- range $namespace, $rules := .rights.elsewhere }}
{{- /* Another name, since the release's own namespace may be among these. */}}
{{- $role := printf "%s-tenants" (include "holdfast.name" $object) }}
{{- include "holdfast.role" (merge (dict "account" $name "rules" $rules "namespace" $namespace "name" $role) $object) }}
{{- end }}
{{- end }}
{{- end }}

{{/* A role and its binding, if there are rules. Takes account, rules, and what holdfast.metadata does. */}}
{{- define "holdfast.role" }}
{{- if .rules }}
{{- $kind := .clusterScoped | default false | ternary "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ include "holdfast.metadata" . }}
rules: {{- toYaml .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "holdfast.metadata" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ .name | default (include "holdfast.name" .) | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote .account }}, namespace: {{ quote .root.Release.Namespace }}}
{{- end }}
{{- end }}
