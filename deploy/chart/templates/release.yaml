{{/* After the prober, and not before: one that still acts would lower the dependents again. */}}
{{- with .Values.prober }}{{ if and .enabled .releaseOnUninstall (not .observeOnly) }}
{{- $rights := $.Files.Get "files/rights/release.yaml" | fromYaml }}
{{- $dependents := include "holdfast.dependentRules" (dict "root" $ "verbs" (list "get" "list" "patch") "anyName" true) }}
{{- $_ := fromYamlArray $dependents | uniq | concat $rights.cluster | set $rights "cluster" }}
{{- $job := dict "root" $ "part" "release" "values" . "account" .releaseServiceAccount "rights" $rights "command" (list "holdfast" "uninstall") }}
{{- include "holdfast.cleanup" (set $job "args" (list (printf "--prober-namespace=%s" $.Release.Namespace))) }}
{{- end }}{{ end }}
