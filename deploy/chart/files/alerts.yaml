# Prometheus rules for holdfast. They assume no job name, so scrape every replica in any way you like.
#
# Only the acting prober counts: a standby may see a tenant differently, and an observer holds nothing.
# No replica acts during a change of leader, so each rule looks back for 2 minutes. The labels of a
# replica are dropped for the same reason: an alert must outlive the leader that raised it.
groups:
  - name: holdfast-prober
    rules:
      # A planned hold pages only if it goes on for 2 minutes after its end.
      - alert: HoldfastHoldActive
        expr: |
          max_over_time(
            max by (cluster, tenant_namespace, tenant) (
              (holdfast_prober_tenant_held == 1 unless max_over_time(holdfast_prober_tenant_planned[2m]) == 1)
              and ignoring (tenant_namespace, tenant) holdfast_prober_acting == 1
            )[2m:15s]
          )
        labels:
          severity: critical
          part: prober
        annotations:
          summary: The prober holds the tenant {{ $labels.tenant_namespace }}/{{ $labels.tenant }}.
          description: Its kubelets have lost the API server, or its nodes have died. Its dependents stay scaled down until the hold ends or gives way.
          runbook: docs/runbook.md#holdfastholdactive

      - alert: HoldfastHoldFailed
        expr: |
          max_over_time(
            max by (cluster, tenant_namespace, tenant) (
              (holdfast_prober_tenant_hold_too_late == 1 or holdfast_prober_tenant_hold_still_running == 1)
              and ignoring (tenant_namespace, tenant) holdfast_prober_acting == 1
            )[2m:15s]
          )
        labels:
          severity: critical
          part: prober
        annotations:
          summary: The hold of the tenant {{ $labels.tenant_namespace }}/{{ $labels.tenant }} has failed.
          description: Its controller manager still runs, or was stopped after it had set nodes NotReady. Pods that serve can lose their traffic.
          runbook: docs/runbook.md#holdfastholdfailed

      # With the look back, this takes 3 minutes of blindness. An API server restarts in less.
      - alert: HoldfastTenantBlind
        expr: |
          max_over_time(
            max by (cluster, tenant_namespace, tenant) (
              holdfast_prober_tenant_state{state="blind"} == 1
              and ignoring (tenant_namespace, tenant, state) holdfast_prober_acting == 1
            )[2m:15s]
          )
        for: 5m
        labels:
          severity: warning
          part: prober
        annotations:
          summary: The prober cannot read the tenant {{ $labels.tenant_namespace }}/{{ $labels.tenant }}.
          description: The tenant is not protected, and a hold that stands gives way if this lasts.
          runbook: docs/runbook.md#holdfasttenantblind

      - alert: HoldfastRestoreFailing
        expr: |
          max_over_time(
            max by (cluster, tenant_namespace, tenant) (
              holdfast_prober_tenant_restore_failing == 1
              and ignoring (tenant_namespace, tenant) holdfast_prober_acting == 1
            )[2m:15s]
          )
        for: 5m
        labels:
          severity: critical
          part: prober
        annotations:
          summary: The prober cannot restore a dependent of the tenant {{ $labels.tenant_namespace }}/{{ $labels.tenant }}.
          description: The tenant is without some of its controllers, although no hold calls for that.
          runbook: docs/runbook.md#holdfastrestorefailing

      - alert: HoldfastTenantReleased
        expr: |
          max_over_time(
            max by (cluster, tenant_namespace, tenant) (
              holdfast_prober_tenant_state{state="released"} == 1
              and ignoring (tenant_namespace, tenant, state) holdfast_prober_acting == 1
            )[2m:15s]
          )
        for: 1h
        labels:
          severity: warning
          part: prober
        annotations:
          summary: The tenant {{ $labels.tenant_namespace }}/{{ $labels.tenant }} has not recovered since its hold was released.
          description: The tenant is not protected until it has.
          runbook: docs/runbook.md#holdfasttenantreleased

      - alert: HoldfastCredentialsExpiring
        expr: |
          max_over_time(
            max by (cluster, tenant_namespace, tenant) (
              holdfast_prober_tenant_credentials_renew_by_timestamp_seconds > 0 < time()
              and ignoring (tenant_namespace, tenant) holdfast_prober_acting == 1
            )[2m:15s]
          )
        labels:
          severity: warning
          part: prober
        annotations:
          summary: The prober's credentials for the tenant {{ $labels.tenant_namespace }}/{{ $labels.tenant }} are about to expire, or have.
          description: With expired credentials the prober is blind, and the tenant is not protected.
          runbook: docs/runbook.md#holdfastcredentialsexpiring

      - alert: HoldfastControllerManagerStopped
        expr: |
          max_over_time(
            max by (cluster, tenant_namespace, tenant) (
              holdfast_prober_tenant_controller_manager_stopped == 1
              and ignoring (tenant_namespace, tenant) holdfast_prober_acting == 1
            )[2m:15s]
          )
        for: 10m
        labels:
          severity: critical
          part: prober
        annotations:
          summary: The controller manager of the tenant {{ $labels.tenant_namespace }}/{{ $labels.tenant }} has 0 replicas.
          description: It has no record of a hold, or the tenant has no Node left, so the prober will not restore it.
          runbook: docs/runbook.md#holdfastcontrollermanagerstopped

      # The prober may no longer read such a dependent, so this compares its config with the one before. It fires for an hour.
      - alert: HoldfastDependentDropped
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
          severity: warning
          part: prober
        annotations:
          summary: "{{ $labels.dependent }} left the prober's config around the time of a hold."
          description: If the hold had scaled it down, nothing will restore it.
          runbook: docs/runbook.md#holdfastdependentdropped

      - alert: HoldfastProberAbsent
        expr: absent(holdfast_prober_acting == 1)
        for: 3m
        labels:
          severity: critical
          part: prober
        annotations:
          summary: No replica of the prober acts.
          description: No tenant is protected, and what is lowered stays lowered.
          runbook: docs/runbook.md#holdfastproberabsent

  # The sentinel exports the same metrics. It is told from a controller manager by its job's name, for the label alone.
  - name: holdfast-controller-manager
    rules:
      - alert: HoldfastHoldActive
        expr: |
          max by (cluster, namespace, job) (
            max_over_time(holdfast_hold_active[2m]) unless max_over_time(holdfast_hold_observe_only[2m]) == 1
          ) == 1
          unless max by (cluster, namespace, job) (max_over_time(holdfast_hold_nodes{kind="late"}[2m]))
            <= clamp_min(max by (cluster, namespace, job) (max_over_time(holdfast_hold_nodes{kind="counted"}[2m])) / 10, 1)
            < max by (cluster, namespace, job) (max_over_time(holdfast_hold_nodes{kind="counted"}[2m]))
          unless max by (cluster, namespace, job) (max_over_time(holdfast_hold_state{state="planned"}[4m])) == 1
        labels:
          severity: critical
          part: &holder '{{ if match "sentinel" $labels.job }}sentinel{{ else }}controller-manager{{ end }}'
        annotations:
          summary: The job {{ $labels.job }} holds its nodes.
          description: More than a few of its kubelets have lost the API server. Their nodes stay Ready unless they are found dead.
          runbook: docs/runbook.md#holdfastholdactive

      - alert: HoldfastNodeHeld
        expr: max by (cluster, namespace, job) (max_over_time(holdfast_hold_nodes{kind="held"}[1m])) > 0
        for: 3m
        labels:
          severity: warning
          part: *holder
        annotations:
          summary: The job {{ $labels.job }} keeps {{ $value }} silent nodes Ready.
          description: Their kubelets have crashed or are cut off, and no alert on NotReady nodes will say so.
          runbook: docs/runbook.md#holdfastnodeheld

      - alert: HoldfastHoldWritesFailing
        expr: sum by (cluster, namespace, job) (rate(holdfast_hold_write_errors_total[2m])) > 0
        for: 5m
        labels:
          severity: warning
          part: *holder
        annotations:
          summary: The job {{ $labels.job }} cannot write to held nodes or their pods.
          description: New pods may be scheduled to held nodes, and nodes that have returned may stay tainted.
          runbook: docs/runbook.md#holdfastholdwritesfailing
