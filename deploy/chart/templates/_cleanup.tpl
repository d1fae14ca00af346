{{/*
A Job that runs after the release is uninstalled, and what it needs. Takes root, part, values (those of the
part that it cleans up after), account (in place of their serviceAccount), rights, command and args.
*/}}
{{- define "holdfast.cleanup" }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $job := dict "root" .root "part" .part "values" (set (omit .values) "serviceAccount" .account) "rights" .rights "annotations" $hook }}
{{- include "holdfast.account" $job }}
{{- include "holdfast.networkPolicy" $job }}
---
apiVersion: batch/v1
kind: Job
{{ include "holdfast.metadata" (set $job "annotations" (merge (dict "helm.sh/hook-weight" "1") $hook)) }}
spec:
  backoffLimit: 3
  template:
    {{- include "holdfast.podMetadata" $job | nindent 4 }}
    spec:
      {{- include "holdfast.pod" $job | nindent 6 }}
      {{- /* The chart's own class is gone by now. */}}
      {{- with .values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      restartPolicy: Never
      containers:
        - {{ include "holdfast.container" $job | indent 10 | trim }}
          {{- pick . "command" "args" | toYaml | nindent 10 }}
{{- end }}
