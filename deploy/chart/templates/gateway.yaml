{{- with .Values.gateway }}{{ if .enabled }}
{{- $part := dict "root" $ "part" "gateway" "values" . "rights" ($.Files.Get "files/rights/gateway.yaml" | fromYaml) }}
{{- if regexMatch "(^| )--drain-timeout" (.args | default list | join " ") }}
{{- fail "set gateway.drainSeconds in place of --drain-timeout, so that the kubelet waits for as long" }}
{{- end }}
{{- $drain := .drainSeconds | default 25 | int }}
{{- $_ := set $part "args" (list (printf "--drain-timeout=%ds" $drain) "--state-dir=/var/run/holdfast") }}
{{- if .addresses }}
{{- $_ := printf "--advertise-address=%s" (join "," .addresses) | append $part.args | set $part "args" }}
{{- else if and .service.ports (not .hostNetwork) }}
{{- $_ := printf "--advertise-service=%s/%s" $.Release.Namespace (include "holdfast.name" $part) | append $part.args | set $part "args" }}
{{- end }}
{{- /* The saved table has TLS keys, so it stays in memory, as a mounted Secret does. */}}
{{- $_ := set $part "volumes" (list (dict "name" "table" "emptyDir" (dict "medium" "Memory"))) }}
{{- $_ := set $part "volumeMounts" (list (dict "name" "table" "mountPath" "/var/run/holdfast")) }}
{{- /* The ports close at SIGTERM, so the Service gets 5 s to drop the pod first. Exiting gets 5 s more. */}}
{{- $_ := set $part "container" (fromYaml "lifecycle: {preStop: {sleep: {seconds: 5}}}") }}
{{- $_ := set $part "pod" (dict "terminationGracePeriodSeconds" (add 5 $drain 5)) }}
{{- if .hostNetwork }}
{{- $_ := merge $part.pod (dict "hostNetwork" true "dnsPolicy" "ClusterFirstWithHostNet") }}
{{- else }}
{{- /* A capability would not do: a process that is not root loses it. */}}
{{- $_ := set $part "sysctls" (list (dict "name" "net.ipv4.ip_unprivileged_port_start" "value" "0")) }}
{{- end }}
{{- /* Without a Service, a listener may be on any port but those of the metrics and the probes. */}}
{{- $ports := list }}
{{- range .service.ports }}{{ $ports = append $ports (dict "port" (int .)) }}{{ end }}
{{- $_ := set $part "publicPorts" ($ports | default (list (dict "port" 1 "endPort" 9642) (dict "port" 9645 "endPort" 65535))) }}
{{- include "holdfast.part" $part }}
{{- if .service.ports }}
---
apiVersion: v1
kind: Service
{{ include "holdfast.metadata" (dict "root" $ "part" "gateway" "annotations" .service.annotations) }}
spec:
  type: {{ .service.type }}
  selector: {{- include "holdfast.selector" $part | nindent 4 }}
  ports:
    {{- range .service.ports }}
    - {name: tcp-{{ int . }}, port: {{ int . }}}
    {{- end }}
{{- end }}
{{- with .className }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
{{ include "holdfast.metadata" (dict "root" $ "part" "gateway" "name" . "clusterScoped" true) }}
spec:
  controllerName: holdfast.dev/gateway
{{- end }}
{{- end }}{{ end }}
