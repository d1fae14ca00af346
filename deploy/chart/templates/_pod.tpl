{{/* What the specs of all pods have. Takes root, part, values (the part's) and sysctls. */}}
{{- define "holdfast.pod" -}}
serviceAccountName: {{ include "holdfast.name" . | quote }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
  {{- with .sysctls }}
  sysctls: {{ toJson . }}
  {{- end }}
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
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
terminationMessagePolicy: FallbackToLogsOnError
{{- with pick .values "env" "resources" }}
{{ toYaml . }}
{{- end }}
{{- end }}
