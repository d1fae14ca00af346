{{- $enabled := false }}
{{- $needed := false }}
{{- range pick .Values "prober" "weeder" "gateway" "recommender" "controllerManager" "sentinel" }}
{{- $enabled = or $enabled .enabled }}
{{- $needed = or $needed (and .enabled (not .priorityClassName)) }}
{{- end }}
{{- if not (or $enabled .Values.monitoring.prometheusRule .Values.monitoring.dashboard) }}
{{- fail "nothing is enabled: set enabled=true for sentinel, prober, weeder, gateway, recommender or controllerManager" }}
{{- end }}
{{- if $needed }}
# The highest that is not Kubernetes' own. Some clusters keep those for kube-system.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
{{ include "holdfast.metadata" (dict "root" . "clusterScoped" true) }}
value: 1000000000
description: holdfast must run when the control planes that it protects are in trouble.
{{- end }}
