{{/* The metadata of all pods. Takes root, part, values (the part's) and config. */}}
{{- define "holdfast.podMetadata" -}}
{{- $annotations := deepCopy (.values.podAnnotations | default dict) -}}
{{- with .config }}{{ $_ := set $annotations "holdfast.dev/config-checksum" (sha256sum .) }}{{ end -}}
metadata:
  labels: {{- merge (include "holdfast.labels" . | fromYaml) (.values.podLabels | default dict) | toYaml | nindent 4 }}
  {{- with $annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{/* What the specs of all pods have. Takes root, part, values (the part's) and sysctls. */}}
{{- define "holdfast.pod" -}}
serviceAccountName: {{ include "holdfast.accountName" . | quote }}
{{- /* No runAsUser: OpenShift assigns one, and elsewhere the image's applies. */}}
{{- $context := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
{{- with .sysctls }}{{ $_ := set $context "sysctls" . }}{{ end }}
{{- range $key, $value := .values.podSecurityContext }}{{ $_ := set $context $key $value }}{{ end }}
securityContext: {{ toJson $context }}
{{- with .root.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
nodeSelector: {{ merge (dict) (.values.nodeSelector | default dict) (dict "kubernetes.io/os" "linux") | toJson }}
{{- with pick .values "tolerations" "affinity" }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* What all containers have. Takes the same. */}}
{{- define "holdfast.container" -}}
{{- $image := .root.Values.image -}}
{{- $repository := required "set image.repository to where you have pushed the image" $image.repository -}}
name: {{ .part }}
{{- if $image.digest }}
image: {{ printf "%s@%s" $repository $image.digest | quote }}
{{- else }}
image: {{ $image.tag | default .root.Chart.AppVersion | required "set image.tag, since this chart is not from a release" | printf "%s:%s" $repository | quote }}
{{- end }}
imagePullPolicy: {{ $image.pullPolicy }}
{{- $context := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) }}
{{- range $key, $value := .values.securityContext }}{{ $_ := set $context $key $value }}{{ end }}
securityContext: {{ toJson $context }}
terminationMessagePolicy: FallbackToLogsOnError
{{- with pick .values "env" "resources" }}
{{ toYaml . }}
{{- end }}
{{- end }}
