{{/* What the names of the release's objects start with. It leaves room for "-controller-manager". */}}
{{- define "holdfast.prefix" -}}
{{- contains "holdfast" .Release.Name | ternary .Release.Name (printf "%s-holdfast" .Release.Name) | trunc 44 | trimSuffix "-" -}}
{{- end }}

{{/* The next two take root, and part if the object belongs to one. */}}
{{- define "holdfast.selector" -}}
app.kubernetes.io/name: holdfast
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
{{- with .part }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end }}

{{- define "holdfast.labels" -}}
{{ include "holdfast.selector" . }}
app.kubernetes.io/managed-by: {{ .root.Release.Service }}
{{- with .root.Chart.AppVersion }}
app.kubernetes.io/version: {{ quote . }}
{{- end }}
{{- end }}

{{- define "holdfast.name" -}}
{{ include "holdfast.prefix" .root }}{{ with .part }}-{{ . }}{{ end }}
{{- end }}

{{/* The metadata of an object. Also takes name, namespace, labels, annotations and clusterScoped. */}}
{{- define "holdfast.metadata" -}}
metadata:
  name: {{ .name | default (include "holdfast.name" .) | quote }}
  {{- if not .clusterScoped }}
  namespace: {{ .namespace | default .root.Release.Namespace | quote }}
  {{- end }}
  labels: {{- merge (include "holdfast.labels" . | fromYaml) (.labels | default dict) | toYaml | nindent 4 }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
