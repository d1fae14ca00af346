{{/*
Only the two controllers that a hold is about. The others stay with the stock controller manager: they
need the cluster's keys, and one of them replaces these very pods.
*/}}
{{- define "holdfast.controllerManager" -}}
command: [holdfast-controller-manager]
args:
  - --controllers=node-lifecycle-controller,taint-eviction-controller
  - --leader-elect-resource-namespace={{ .Release.Namespace }}
  - --leader-elect-resource-name=holdfast-controller-manager
  - --bind-address=0.0.0.0
  - --secure-port=10257
  # These are open, as the other parts' are. It has no right to check callers, so all else is closed.
  - --authorization-always-allow-paths=/healthz,/metrics
  - --authentication-skip-lookup
ports:
  - {name: https-metrics, containerPort: 10257}
# It makes its certificate before it serves, which takes a while on a busy node.
startupProbe:
  httpGet: &healthz {scheme: HTTPS, path: /healthz, port: https-metrics}
  timeoutSeconds: 5
  failureThreshold: 30
livenessProbe:
  httpGet: *healthz
readinessProbe:
  httpGet: *healthz
{{- end }}

{{- with .Values.controllerManager }}{{ if .enabled }}
{{- if semverCompare "<1.34.0-0" $.Capabilities.KubeVersion.Version }}
{{- fail (printf "the controller manager needs Kubernetes 1.34 or later, not %s" $.Capabilities.KubeVersion.Version) }}
{{- end }}
{{- $rights := $.Files.Get "files/rights/controller-manager.yaml" | fromYaml }}
{{- $container := include "holdfast.controllerManager" $ | fromYaml }}
{{- $values := deepCopy . }}
{{- if .onControlPlane }}
{{- /* A node needs to match only one term, so each gets the label. Its value differs between distributions. */}}
{{- $required := "requiredDuringSchedulingIgnoredDuringExecution" }}
{{- $terms := dig "affinity" "nodeAffinity" $required "nodeSelectorTerms" (list dict) $values }}
{{- range $terms }}
{{- $_ := set . "matchExpressions" (append (.matchExpressions | default list) (dict "key" "node-role.kubernetes.io/control-plane" "operator" "Exists")) }}
{{- end }}
{{- $_ := mergeOverwrite $values (dict "affinity" (dict "nodeAffinity" (dict $required (dict "nodeSelectorTerms" $terms)))) }}
{{- end }}
{{- /* Nothing else marks nodes, so the loss of one node must not take both replicas. */}}
{{- $part := dict "root" $ "part" "controller-manager" "values" $values "rights" $rights "container" $container "apart" true }}
{{- include "holdfast.part" (set $part "metricsPort" "https-metrics") }}
{{- end }}{{ end }}
