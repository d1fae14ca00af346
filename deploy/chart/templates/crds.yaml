{{/*
GKE and Config Connector have other CRDs of the same names. So ours are hooks, and never objects of the
release: Helm deletes no CRD that is a hook, and a rollback applies none. A hook is rendered only if the
cluster has been asked, and has no such CRD or has one that nobody but this chart has written.
*/}}
{{- $stamp := "holdfast.dev/chart-version" }}
{{- $wanted := dict "RecommenderCheckpoint" .Values.recommender.enabled }}
{{- range list "LBPolicy" "GCPBackendPolicy" "HealthCheckPolicy" }}{{ $_ := set $wanted . $.Values.gateway.enabled }}{{ end }}
{{- if and .Values.crds.install (lookup "v1" "Namespace" "" "kube-system") }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $write := dig $crd.spec.names.kind true $wanted }}
{{- with and $write (lookup $crd.apiVersion $crd.kind "" $crd.metadata.name) }}
{{- /* Only a Helm that applies server-side can update a hook. */}}
{{- $write = and (semverCompare ">=4.0.0-0" $.Capabilities.HelmVersion.Version) (not (empty .metadata.managedFields)) }}
{{- range .metadata.managedFields }}
{{- if and (hasKey .fieldsV1 "f:spec") (not (and (contains "helm" .manager) (eq .operation "Apply"))) }}{{ $write = false }}{{ end }}
{{- end }}
{{- $written := dig "annotations" $stamp "" .metadata }}
{{- $write = and $write $written (ge ((semver $.Chart.Version).Compare (semver $written)) 0) (ne (toJson .spec.versions) (toJson $crd.spec.versions)) }}
{{- end }}
{{- if $write }}
{{- $_ := merge $crd.metadata.annotations (dict "helm.sh/hook" "pre-install,pre-upgrade" $stamp $.Chart.Version) }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
{{- end }}
