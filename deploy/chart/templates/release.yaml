{{/* After the prober, and not before: one that still acts would lower the dependents again. */}}
{{- with .Values.prober }}{{ if and .enabled .releaseOnUninstall (not .observeOnly) }}
{{- $rights := $.Files.Get "files/rights/release.yaml" | fromYaml }}
{{- $dependents := include "holdfast.dependentRules" (dict "root" $ "verbs" (list "get" "list" "patch") "anyName" true) }}
{{- $_ := fromYamlArray $dependents | uniq | concat $rights.cluster | set $rights "cluster" }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $job := dict "root" $ "part" "release" "values" (set (omit .) "serviceAccount" .releaseServiceAccount) "rights" $rights "annotations" $hook }}
{{- include "holdfast.account" $job }}
{{- include "holdfast.networkPolicy" $job }}
---
apiVersion: batch/v1
kind: Job
{{ include "holdfast.metadata" (set $job "annotations" (merge (dict "helm.sh/hook-weight" "1") $hook)) }}
spec:
  backoffLimit: 3
  template:
    metadata:
      labels: {{- merge (include "holdfast.labels" $job | fromYaml) (.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "holdfast.pod" $job | nindent 6 }}
      {{- /* The chart's own class is gone by now. */}}
      {{- with .priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      restartPolicy: Never
      containers:
        - {{ include "holdfast.container" $job | indent 10 | trim }}
          command: [holdfast, uninstall]
          args: ["--prober-namespace={{ $.Release.Namespace }}"]
{{- end }}{{ end }}
