# Generated from deploy/chart/files/alerts.yaml by "go generate ./deploy/...". DO NOT EDIT.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: aggregate-holdfast
  namespace: garden
  labels: {prometheus: aggregate}
spec:
  groups:
  - name: holdfast-prober
    rules:
    - alert: HoldfastHoldActive
      annotations:
        description: Its kubelets have lost the API server, or its nodes have died.
          Its dependents stay scaled down until the hold ends or gives way.
        runbook: docs/runbook.md#holdfastholdactive
        summary: The prober holds the tenant {{ $labels.tenant_namespace }}/{{ $labels.tenant
          }}.
      expr: |
        max_over_time(
          max by (cluster, tenant_namespace, tenant) (
            (holdfast_prober_tenant_held == 1 unless max_over_time(holdfast_prober_tenant_planned[2m]) == 1)
            and ignoring (tenant_namespace, tenant) holdfast_prober_acting == 1
          )[2m:15s]
        )
      labels:
        part: prober
        service: holdfast
        severity: critical
        type: seed
        visibility: operator
    - alert: HoldfastHoldFailed
      annotations:
        description: Its controller manager still runs, or was stopped after it had
          set nodes NotReady. Pods that serve can lose their traffic.
        runbook: docs/runbook.md#holdfastholdfailed
        summary: The hold of the tenant {{ $labels.tenant_namespace }}/{{ $labels.tenant
          }} has failed.
      expr: |
        max_over_time(
          max by (cluster, tenant_namespace, tenant) (
            (holdfast_prober_tenant_hold_too_late == 1 or holdfast_prober_tenant_hold_still_running == 1)
            and ignoring (tenant_namespace, tenant) holdfast_prober_acting == 1
          )[2m:15s]
        )
      labels:
        part: prober
        service: holdfast
        severity: critical
        type: seed
        visibility: operator
    - alert: HoldfastTenantBlind
      annotations:
        description: The tenant is not protected, and a hold that stands gives way
          if this lasts.
        runbook: docs/runbook.md#holdfasttenantblind
        summary: The prober cannot read the tenant {{ $labels.tenant_namespace }}/{{
          $labels.tenant }}.
      expr: |
        max_over_time(
          max by (cluster, tenant_namespace, tenant) (
            holdfast_prober_tenant_state{state="blind"} == 1
            and ignoring (tenant_namespace, tenant, state) holdfast_prober_acting == 1
          )[2m:15s]
        )
      for: 5m
      labels:
        part: prober
        service: holdfast
        severity: warning
        type: seed
        visibility: operator
    - alert: HoldfastRestoreFailing
      annotations:
        description: The tenant is without some of its controllers, although no hold
          calls for that.
        runbook: docs/runbook.md#holdfastrestorefailing
        summary: The prober cannot restore a dependent of the tenant {{ $labels.tenant_namespace
          }}/{{ $labels.tenant }}.
      expr: |
        max_over_time(
          max by (cluster, tenant_namespace, tenant) (
            holdfast_prober_tenant_restore_failing == 1
            and ignoring (tenant_namespace, tenant) holdfast_prober_acting == 1
          )[2m:15s]
        )
      for: 5m
      labels:
        part: prober
        service: holdfast
        severity: critical
        type: seed
        visibility: operator
    - alert: HoldfastTenantReleased
      annotations:
        description: The tenant is not protected until it has.
        runbook: docs/runbook.md#holdfasttenantreleased
        summary: The tenant {{ $labels.tenant_namespace }}/{{ $labels.tenant }} has
          not recovered since its hold was released.
      expr: |
        max_over_time(
          max by (cluster, tenant_namespace, tenant) (
            holdfast_prober_tenant_state{state="released"} == 1
            and ignoring (tenant_namespace, tenant, state) holdfast_prober_acting == 1
          )[2m:15s]
        )
      for: 1h
      labels:
        part: prober
        service: holdfast
        severity: warning
        type: seed
        visibility: operator
    - alert: HoldfastCredentialsExpiring
      annotations:
        description: With expired credentials the prober is blind, and the tenant
          is not protected.
        runbook: docs/runbook.md#holdfastcredentialsexpiring
        summary: The prober's credentials for the tenant {{ $labels.tenant_namespace
          }}/{{ $labels.tenant }} are about to expire, or have.
      expr: |
        max_over_time(
          max by (cluster, tenant_namespace, tenant) (
            holdfast_prober_tenant_credentials_renew_by_timestamp_seconds > 0 < time()
            and ignoring (tenant_namespace, tenant) holdfast_prober_acting == 1
          )[2m:15s]
        )
      labels:
        part: prober
        service: holdfast
        severity: warning
        type: seed
        visibility: operator
    - alert: HoldfastControllerManagerStopped
      annotations:
        description: It has no record of a hold, or the tenant has no Node left, so
          the prober will not restore it.
        runbook: docs/runbook.md#holdfastcontrollermanagerstopped
        summary: The controller manager of the tenant {{ $labels.tenant_namespace
          }}/{{ $labels.tenant }} has 0 replicas.
      expr: |
        max_over_time(
          max by (cluster, tenant_namespace, tenant) (
            holdfast_prober_tenant_controller_manager_stopped == 1
            and ignoring (tenant_namespace, tenant) holdfast_prober_acting == 1
          )[2m:15s]
        )
      for: 10m
      labels:
        part: prober
        service: holdfast
        severity: critical
        type: seed
        visibility: operator
    - alert: HoldfastDependentDropped
      annotations:
        description: If the hold had scaled it down, nothing will restore it.
        runbook: docs/runbook.md#holdfastdependentdropped
        summary: '{{ $labels.dependent }} left the prober''s config around the time
          of a hold.'
      expr: |
        max_over_time(
          (
            (
              max by (cluster, dependent) (max_over_time(holdfast_prober_dependent_info[10m]))
              unless max by (cluster, dependent) (holdfast_prober_dependent_info)
            )
            and on (cluster) holdfast_prober_acting == 1
            and on (cluster) max_over_time(holdfast_prober_tenant_held[10m]) == 1
          )[1h:1m]
        )
      labels:
        part: prober
        service: holdfast
        severity: warning
        type: seed
        visibility: operator
    - alert: HoldfastProberAbsent
      annotations:
        description: No tenant is protected, and what is lowered stays lowered.
        runbook: docs/runbook.md#holdfastproberabsent
        summary: No replica of the prober acts.
      expr: absent(holdfast_prober_acting == 1)
      for: 3m
      labels:
        part: prober
        service: holdfast
        severity: critical
        type: seed
        visibility: operator
