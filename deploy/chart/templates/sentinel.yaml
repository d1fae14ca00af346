{{/* The policy and its binding. Takes the root. Their names are fixed, so a cluster has one sentinel. */}}
{{- define "holdfast.sentinelPolicy" }}
{{- $documents := .Files.Get "files/sentinel-policy.yaml" | splitList "\n---\n" }}
{{- $policy := first $documents | fromYaml }}
{{- $binding := last $documents | fromYaml }}
{{- $_ := printf "request.userInfo.username in %s" (toJson .Values.sentinel.controllers) | set (first $policy.spec.matchConditions) "expression" }}
{{- $_ := set $binding.spec.paramRef "namespace" .Release.Namespace }}
{{- /* Not left to the writers: an upgrade to observeOnly must end a hold even while they are cut off. */}}
{{- if .Values.sentinel.observeOnly }}{{ $_ := set $binding.spec "validationActions" (list "Audit") }}{{ end }}
{{- range list $policy $binding }}
---
{{ omit . "metadata" | toYaml }}
{{ include "holdfast.metadata" (dict "root" $ "part" "sentinel" "name" .metadata.name "clusterScoped" true) }}
{{- end }}
{{- end }}

{{/* The agents. Takes root, part, values and rights. */}}
{{- define "holdfast.sentinelAgent" }}
{{- include "holdfast.account" . }}
{{- if not .values.priorityClassName }}
---
# A node without an agent only has no fast failover, and no pod that serves should be evicted for that.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
{{ include "holdfast.metadata" (set (omit .) "clusterScoped" true) }}
value: 1000000000
preemptionPolicy: Never
description: The sentinel's agents are the last to be evicted, and displace no pod.
{{- end }}
{{- include "holdfast.networkPolicy" (set (omit .) "publicPorts" (list (dict "port" 9645))) }}
---
apiVersion: apps/v1
kind: DaemonSet
{{ include "holdfast.metadata" . }}
spec:
  selector:
    matchLabels: {{- include "holdfast.selector" . | nindent 6 }}
  updateStrategy:
    # One at a time would take hours on a large cluster, and stop at the first dead node.
    rollingUpdate: {maxUnavailable: 25%}
  template:
    {{- include "holdfast.podMetadata" . | nindent 4 }}
    spec:
      {{- include "holdfast.pod" . | nindent 6 }}
      {{- if .values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      priorityClassName: {{ .values.priorityClassName | default (include "holdfast.name" .) | quote }}
      containers:
        - {{ include "holdfast.container" . | indent 10 | trim }}
          command: [holdfast-sentinel-agent]
          args: {{ concat (list (printf "--namespace=%s" .root.Release.Namespace) "--node-name=$(NODE_NAME)") (.values.args | default list) | toJson }}
          ports:
            - {name: agent, containerPort: 9645}
          readinessProbe:
            tcpSocket: {port: agent}
            timeoutSeconds: 5
          volumeMounts:
            - {name: token, mountPath: /var/run/secrets/holdfast, readOnly: true}
            {{- with .values.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        # Only a connected kubelet renews it, so it must outlast an outage. The API server does not accept it.
        - name: token
          projected:
            sources:
              - serviceAccountToken: {path: token, audience: holdfast-sentinel, expirationSeconds: 86400}
        {{- with .values.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
{{- end }}

{{/*
A writer's or an agent's values, with a variable from a field of the pod. Takes values, name and field.
The pod keeps out of a service mesh, whose proxy would answer probes in a dead node's place.
*/}}
{{- define "holdfast.sentinelValues" }}
{{- $noMesh := dict "podLabels" (dict "sidecar.istio.io/inject" "false" "istio.io/dataplane-mode" "none") "podAnnotations" (dict "linkerd.io/inject" "disabled") }}
{{- $variable := dict "name" .name "valueFrom" (dict "fieldRef" (dict "fieldPath" .field)) }}
{{- prepend (.values.env | default list) $variable | set (mergeOverwrite $noMesh (deepCopy .values)) "env" | toYaml }}
{{- end }}

{{- with .Values.sentinel }}{{ if .enabled }}
{{- /* Without a cluster to ask, Helm knows no kinds at all. */}}
{{- $served := $.Capabilities.APIVersions }}
{{- if and ($served.Has "v1/Pod") (not ($served.Has "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy")) }}
{{- fail "the sentinel needs ValidatingAdmissionPolicy in admissionregistration.k8s.io/v1, which this cluster does not serve" }}
{{- end }}
{{- include "holdfast.sentinelPolicy" $ }}

{{- $values := include "holdfast.sentinelValues" (dict "values" (merge (omit .agent) (pick . "networkPolicy" "priorityClassName")) "name" "NODE_NAME" "field" "spec.nodeName") | fromYaml }}
{{- $agent := dict "root" $ "part" "sentinel-agent" "values" $values "rights" ($.Files.Get "files/rights/sentinel-agent.yaml" | fromYaml) }}
{{- include "holdfast.sentinelAgent" $agent }}

{{- $values = include "holdfast.sentinelValues" (dict "values" . "name" "POD_NAME" "field" "metadata.name") | fromYaml }}
{{- $writer := dict "root" $ "part" "sentinel" "values" $values "rights" ($.Files.Get "files/rights/sentinel.yaml" | fromYaml) }}
{{- $_ := set $writer "args" (list
  "--pod-name=$(POD_NAME)"
  (printf "--agent-service-account=%s" (include "holdfast.accountName" $agent))
  (printf "--node-monitor-grace-period=%s" .nodeMonitorGracePeriod)
  (printf "--max-hold=%s" .maxHold)
  (printf "--fast-failover=%t" .fastFailover)
  (printf "--observe-only=%t" .observeOnly)) }}
{{- $ports := (include "holdfast.command" $writer | fromYaml).ports }}
{{- $_ := set $writer "container" (dict "ports" (append $ports (dict "name" "writer" "containerPort" 9646))) }}
{{- $_ := set $writer "publicPorts" (list (dict "port" 9646)) }}
{{- /* Writers run on any node, so a budget would block the draining of the last ones. */}}
{{- include "holdfast.part" (merge $writer (dict "apart" true "honorTaints" true "noBudget" true)) }}

{{- /* After the writers, and not before: a leader would taint the held nodes again. */}}
{{- $rights := $.Files.Get "files/rights/sentinel-uninstall.yaml" | fromYaml }}
{{- include "holdfast.cleanup" (dict "root" $ "part" "sentinel-uninstall" "values" (set (omit $values) "env" .env) "account" .uninstallServiceAccount "rights" $rights "command" (list "holdfast" "sentinel" "uninstall")) }}
{{- end }}{{ end }}
