{{/* A ServiceAccount and its rights. Takes root, part, annotations, and rights as in files/rights. */}}
{{- define "holdfast.account" }}
{{- $object := pick . "root" "part" "annotations" }}
{{- $name := include "holdfast.name" $object }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "holdfast.metadata" $object }}
{{- range $kind, $rules := dict "ClusterRole" .rights.cluster "Role" .rights.namespace }}
{{- if $rules }}
{{- $metadata := include "holdfast.metadata" (merge (dict "clusterScoped" (eq $kind "ClusterRole")) $object) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ $metadata }}
rules: {{- toYaml $rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote $name }}, namespace: {{ quote $.root.Release.Namespace }}}
{{- end }}
{{- end }}
{{- end }}
