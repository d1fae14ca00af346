{{/*
A part's NetworkPolicy, if it is enabled. Takes root, part, values and annotations, and optionally:
  metricsPort  the name of the port that Prometheus reads
  publicPorts  those that are open to all, as in a NetworkPolicy
A kubelet's probes need no rule: a pod's own node is always let in.
*/}}
{{- define "holdfast.networkPolicy" }}
{{- $policy := .values.networkPolicy | default dict }}
{{- if $policy.enabled }}
{{- $ingress := list }}
{{- $scrapers := dig "metricsFrom" (list (dict "namespaceSelector" dict)) $policy }}
{{- /* A rule with no peers would let in everybody. */}}
{{- if and .metricsPort $scrapers }}
{{- $ingress = append $ingress (dict "from" $scrapers "ports" (list (dict "port" .metricsPort))) }}
{{- end }}
{{- with .publicPorts }}{{ $ingress = append $ingress (dict "ports" .) }}{{ end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "holdfast.metadata" . }}
spec:
  podSelector:
    matchLabels: {{- include "holdfast.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress: {{ toJson $ingress }}
  egress: {{ dig "egress" (list dict) $policy | toJson }}
{{- end }}
{{- end }}
