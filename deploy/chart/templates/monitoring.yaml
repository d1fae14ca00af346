{{- $metadata := dict "root" . "labels" .Values.monitoring.labels }}
{{- if .Values.monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "holdfast.metadata" $metadata }}
spec:
  selector:
    matchLabels: {{- include "holdfast.selector" $metadata | nindent 6 }}
  jobLabel: app.kubernetes.io/component
  podMetricsEndpoints:
    - {port: metrics, interval: 30s}
    # The controller manager signs its own certificate.
    - {port: https-metrics, interval: 30s, scheme: https, tlsConfig: {insecureSkipVerify: true}}
{{- end }}
{{- if .Values.monitoring.prometheusRule }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "holdfast.metadata" $metadata }}
spec:
  groups:
    {{- range (.Files.Get "files/alerts.yaml" | fromYaml).groups }}
    {{- /* Without an acting prober, the alert for its absence would never end. */}}
    {{- if or (ne .name "holdfast-prober") (and $.Values.prober.enabled (not $.Values.prober.observeOnly)) }}
    {{- list . | toYaml | nindent 4 }}
    {{- end }}
    {{- end }}
    {{- if .Values.controllerManager.enabled }}
    {{- (.Files.Get "files/alerts-controller-manager.yaml" | fromYaml).groups | toYaml | nindent 4 }}
    {{- end }}
    {{- with .Values.sentinel }}{{ if .enabled }}
    {{- $standsDown := or .observeOnly $.Values.controllerManager.enabled }}
    {{- range ($.Files.Get "files/alerts-sentinel.yaml" | fromYaml).groups }}
    {{- if not (and $standsDown (eq .name "holdfast-sentinel-standing-down")) }}
    {{- list . | toYaml | nindent 4 }}
    {{- end }}
    {{- end }}
    {{- end }}{{ end }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
{{ include "holdfast.metadata" (dict "root" . "part" "dashboard" "labels" (merge (dict) .Values.monitoring.labels (dict "grafana_dashboard" "1"))) }}
data: {{- dict "holdfast.json" (.Files.Get "files/dashboard.json") | toYaml | nindent 2 }}
{{- end }}
