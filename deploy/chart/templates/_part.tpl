{{/*
All the objects of a part. Takes root, part, values (the part's), rights and args, and optionally:
  config     the text of its config file
  container  fields in place of those of a `holdfast` command
  pod        more fields of the pod's spec
  sysctls, volumes, volumeMounts
  metricsPort, publicPorts  for its NetworkPolicy
  apart      true if replicas may share a node only where there are too few nodes
  honorTaints  true if a node whose taints keep the replicas off does not count as a place for one
  noBudget   true for no PodDisruptionBudget
*/}}
{{- define "holdfast.part" }}
{{- $name := include "holdfast.name" . }}
{{- $selector := include "holdfast.selector" . | fromYaml }}
{{- $container := mergeOverwrite (include "holdfast.command" . | fromYaml) (.container | default dict) }}
{{- include "holdfast.account" . }}
{{- include "holdfast.networkPolicy" (set (omit .) "metricsPort" (.metricsPort | default "metrics")) }}
{{- $volumes := concat (.values.volumes | default list) (.volumes | default list) }}
{{- $mounts := concat (.values.volumeMounts | default list) (.volumeMounts | default list) }}
{{- with .rights.lease }}
{{- /* Helm would refuse one that it did not create: dependency-watchdog's, or that of a part run by hand. */}}
{{- $found := lookup "coordination.k8s.io/v1" "Lease" $.root.Release.Namespace . }}
{{- if or (not $found) (eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $found) $.root.Release.Name) }}
---
# The part would create this itself, but then it and its annotations would outlast the release.
apiVersion: coordination.k8s.io/v1
kind: Lease
{{ include "holdfast.metadata" (dict "root" $.root "part" $.part "name" .) }}
{{- end }}
{{- end }}
{{- if .config }}
{{- $volumes = prepend $volumes (dict "name" "config" "configMap" (dict "name" $name)) }}
{{- $mounts = prepend $mounts (dict "name" "config" "mountPath" "/etc/holdfast" "readOnly" true) }}
---
apiVersion: v1
kind: ConfigMap
{{ include "holdfast.metadata" . }}
data: {{- dict "config.yaml" .config | toYaml | nindent 2 }}
{{- end }}
{{- if not .noBudget }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "holdfast.metadata" . }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "holdfast.metadata" . }}
spec:
  replicas: {{ int .values.replicas }}
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  strategy:
    {{- if .values.hostNetwork }}
    # A new pod needs the ports of the one that it replaces.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  template:
    {{- include "holdfast.podMetadata" . | nindent 4 }}
    spec:
      {{- include "holdfast.pod" . | nindent 6 }}
      {{- with .pod }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
      priorityClassName: {{ .values.priorityClassName | default (include "holdfast.prefix" .root) | quote }}
      topologySpreadConstraints:
        {{- with .values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: {{ if and $.apart (eq . "kubernetes.io/hostname") }}DoNotSchedule{{ else }}ScheduleAnyway{{ end }}
          labelSelector:
            matchLabels: {{- toYaml $selector | nindent 14 }}
          matchLabelKeys: [pod-template-hash]
          {{- if $.honorTaints }}
          nodeTaintsPolicy: Honor
          {{- end }}
        {{- end }}
        {{- end }}
      containers:
        - {{ include "holdfast.container" . | indent 10 | trim }}
          {{- set $container "args" (concat $container.args (.args | default list) (.values.args | default list)) | toYaml | nindent 10 }}
          {{- with $mounts }}
          volumeMounts: {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- with $volumes }}
      volumes: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}

{{- define "holdfast.command" -}}
command: [holdfast, {{ .part }}]
args:
  {{- if .config }}
  - --config-file=/etc/holdfast/config.yaml
  {{- end }}
  - --enable-leader-election
  - --leader-election-namespace={{ .root.Release.Namespace }}
  - --metrics-bind-addr=:9643
  - --health-bind-addr=:9644
ports:
  - {name: metrics, containerPort: 9643}
  - {name: health, containerPort: 9644}
livenessProbe:
  httpGet: {path: /healthz, port: health}
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: health}
  timeoutSeconds: 5
  periodSeconds: 5
{{- end }}
