# For `promtool test rules`. A sample is 30 s. Replica a leads, unless a case says otherwise.
rule_files: [../../../deploy/chart/files/alerts.yaml]
evaluation_interval: 30s
tests:
  - name: a hold is one alert, from its start, through a change of leader, to soon after its end
    interval: 30s
    input_series:
      # a dies at 5m, and b acts from 6m.
      - {series: 'holdfast_prober_acting{instance="a"}', values: 1x9 stale}
      - {series: 'holdfast_prober_acting{instance="b"}', values: 0x11 1x20}
      - {series: 'holdfast_prober_tenant_held{instance="a",tenant="blue",tenant_namespace="t"}', values: 0x3 1x5 stale}
      - {series: 'holdfast_prober_tenant_held{instance="b",tenant="blue",tenant_namespace="t"}', values: 0x3 1x15 0x12}
      - {series: 'holdfast_prober_tenant_held{instance="b",tenant="calm",tenant_namespace="t"}', values: 0x32}
    alert_rule_test:
      - {eval_time: 90s, alertname: HoldfastHoldActive}
      - eval_time: 2m
        alertname: HoldfastHoldActive
        exp_alerts: &held
          - exp_labels: {severity: critical, part: prober, tenant: blue, tenant_namespace: t}
            exp_annotations:
              summary: The prober holds the tenant t/blue.
              description: Its kubelets have lost the API server, or its nodes have died. Its dependents stay scaled down until the hold ends or gives way.
              runbook: docs/runbook.md#holdfastholdactive
      - {eval_time: 5m30s, alertname: HoldfastHoldActive, exp_alerts: *held}
      - {eval_time: 6m, alertname: HoldfastHoldActive, exp_alerts: *held}
      - {eval_time: 9m30s, alertname: HoldfastHoldActive, exp_alerts: *held}
      - {eval_time: 12m, alertname: HoldfastHoldActive}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertname="HoldfastProberAbsent",alertstate="firing"}[15m])
        eval_time: 15m

  - name: a planned hold pages only if it outlasts its end
    interval: 30s
    input_series:
      - {series: 'holdfast_prober_acting{instance="a"}', values: 1x180}
      - {series: 'holdfast_prober_tenant_planned{instance="a",tenant="blue",tenant_namespace="t"}', values: 1x10 0x20}
      - {series: 'holdfast_prober_tenant_held{instance="a",tenant="blue",tenant_namespace="t"}', values: 1x12 0x18}
      - {series: 'holdfast_prober_tenant_planned{instance="a",tenant="red",tenant_namespace="t"}', values: 1x10 0x20}
      - {series: 'holdfast_prober_tenant_held{instance="a",tenant="red",tenant_namespace="t"}', values: 1x30}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertname="HoldfastHoldActive",tenant="blue"}[15m])', eval_time: 15m}
      - expr: count(ALERTS{alertname="HoldfastHoldActive",alertstate="firing"})
        eval_time: 6m
      - expr: count(ALERTS{alertname="HoldfastHoldActive",alertstate="firing"})
        eval_time: 8m
        exp_samples: [{labels: '{}', value: 1}]

  - name: a controller manager's planned hold pages only if it outlasts its end
    interval: 30s
    input_series:
      - {series: 'holdfast_hold_active{job="j"}', values: 1x30}
      - {series: 'holdfast_hold_state{job="j",state="planned"}', values: 1x10 0x20}
    promql_expr_test:
      - expr: count(ALERTS{alertname="HoldfastHoldActive",alertstate="firing"})
        eval_time: 6m
      - expr: count(ALERTS{alertname="HoldfastHoldActive",alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{}', value: 1}]

  - name: credentials that are due, and not those without an expiry
    interval: 30s
    input_series:
      - {series: 'holdfast_prober_acting{instance="a"}', values: 1x180}
      - {series: 'holdfast_prober_tenant_credentials_renew_by_timestamp_seconds{instance="a",tenant="blue",tenant_namespace="t"}', values: 300x30}
      - {series: 'holdfast_prober_tenant_credentials_renew_by_timestamp_seconds{instance="a",tenant="red",tenant_namespace="t"}', values: 0x30}
    promql_expr_test:
      - expr: count(ALERTS{alertname="HoldfastCredentialsExpiring",alertstate="firing"})
        eval_time: 4m
      - expr: count(ALERTS{alertname="HoldfastCredentialsExpiring",alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{}', value: 1}]

  - name: a controller manager that stays at zero
    interval: 30s
    input_series:
      - {series: 'holdfast_prober_acting{instance="a"}', values: 1x180}
      - {series: 'holdfast_prober_tenant_controller_manager_stopped{instance="a",tenant="blue",tenant_namespace="t"}', values: 1x30}
      - {series: 'holdfast_prober_tenant_controller_manager_stopped{instance="a",tenant="red",tenant_namespace="t"}', values: 1x10 0x20}
    promql_expr_test:
      - expr: count(ALERTS{alertname="HoldfastControllerManagerStopped",alertstate="firing"})
        eval_time: 9m
      - expr: count(ALERTS{alertname="HoldfastControllerManagerStopped",alertstate="firing"})
        eval_time: 11m
        exp_samples: [{labels: '{}', value: 1}]

  - name: a dependent that leaves the config during a hold, and not one that leaves later
    interval: 30s
    input_series:
      - {series: 'holdfast_prober_acting{instance="a"}', values: 1x180}
      - {series: 'holdfast_prober_tenant_held{instance="a",tenant="blue",tenant_namespace="t"}', values: 1x10 0x170}
      - {series: 'holdfast_prober_dependent_info{dependent="kcm"}', values: 1x180}
      - {series: 'holdfast_prober_dependent_info{dependent="mcm"}', values: 1x6 stale}
      - {series: 'holdfast_prober_dependent_info{dependent="late"}', values: 1x40 stale}
    promql_expr_test:
      - expr: count(ALERTS{alertname="HoldfastDependentDropped",alertstate="firing"})
        eval_time: 2m
      - expr: count(ALERTS{alertname="HoldfastDependentDropped",alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{}', value: 1}]
      - expr: count(ALERTS{alertname="HoldfastDependentDropped",alertstate="firing"})
        eval_time: 40m
        exp_samples: [{labels: '{}', value: 1}]
      - expr: count(ALERTS{alertname="HoldfastDependentDropped",alertstate="firing"})
        eval_time: 80m

  - name: what only a standby or an observer sees raises nothing
    interval: 30s
    input_series:
      - {series: 'holdfast_prober_acting{instance="a"}', values: 1x30}
      - {series: 'holdfast_prober_acting{instance="b"}', values: 0x30}
      - {series: 'holdfast_prober_tenant_held{instance="a",tenant="blue",tenant_namespace="t"}', values: 0x30}
      - {series: 'holdfast_prober_tenant_held{instance="b",tenant="blue",tenant_namespace="t"}', values: 1x30}
      - {series: 'holdfast_prober_tenant_state{instance="a",tenant="blue",tenant_namespace="t",state="healthy"}', values: 1x30}
      - {series: 'holdfast_prober_tenant_state{instance="a",tenant="blue",tenant_namespace="t",state="blind"}', values: 0x30}
      - {series: 'holdfast_prober_tenant_state{instance="b",tenant="blue",tenant_namespace="t",state="blind"}', values: 1x30}
      - {series: 'holdfast_prober_tenant_restore_failing{instance="b",tenant="blue",tenant_namespace="t"}', values: 1x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 10m}

  - name: a change of leader does not restart the wait for blindness or a failing restore
    interval: 30s
    input_series:
      - {series: 'holdfast_prober_acting{instance="a"}', values: 1x5 stale}
      - {series: 'holdfast_prober_acting{instance="b"}', values: 0x7 1x22}
      - {series: 'holdfast_prober_tenant_state{instance="a",tenant="blue",tenant_namespace="t",state="blind"}', values: 1x5 stale}
      - {series: 'holdfast_prober_tenant_state{instance="b",tenant="blue",tenant_namespace="t",state="blind"}', values: 1x15 0x14}
      - {series: 'holdfast_prober_tenant_restore_failing{instance="a",tenant="red",tenant_namespace="t"}', values: 1x5 stale}
      - {series: 'holdfast_prober_tenant_restore_failing{instance="b",tenant="red",tenant_namespace="t"}', values: 0x8 1x6 0x14}
    alert_rule_test:
      - {eval_time: 4m30s, alertname: HoldfastTenantBlind}
      - eval_time: 5m
        alertname: HoldfastTenantBlind
        exp_alerts:
          - exp_labels: {severity: warning, part: prober, tenant: blue, tenant_namespace: t}
            exp_annotations:
              summary: The prober cannot read the tenant t/blue.
              description: The tenant is not protected, and a hold that stands gives way if this lasts.
              runbook: docs/runbook.md#holdfasttenantblind
      - {eval_time: 10m, alertname: HoldfastTenantBlind}
      - {eval_time: 4m30s, alertname: HoldfastRestoreFailing}
      - eval_time: 5m
        alertname: HoldfastRestoreFailing
        exp_alerts:
          - exp_labels: {severity: critical, part: prober, tenant: red, tenant_namespace: t}
            exp_annotations:
              summary: The prober cannot restore a dependent of the tenant t/red.
              description: The tenant is without some of its controllers, although no hold calls for that.
              runbook: docs/runbook.md#holdfastrestorefailing
      - {eval_time: 10m, alertname: HoldfastRestoreFailing}

  - name: a hold that came too late, or whose controller manager runs, fires at once
    interval: 30s
    input_series:
      - {series: 'holdfast_prober_acting{instance="a"}', values: 1x30}
      - {series: 'holdfast_prober_tenant_hold_too_late{instance="a",tenant="blue",tenant_namespace="t"}', values: 0x3 1x4 0x20}
      - {series: 'holdfast_prober_tenant_hold_still_running{instance="a",tenant="blue",tenant_namespace="t"}', values: 0x30}
      - {series: 'holdfast_prober_tenant_hold_too_late{instance="a",tenant="red",tenant_namespace="t"}', values: 0x30}
      - {series: 'holdfast_prober_tenant_hold_still_running{instance="a",tenant="red",tenant_namespace="t"}', values: 0x3 1x4 0x20}
    alert_rule_test:
      - {eval_time: 1m, alertname: HoldfastHoldFailed}
      - eval_time: 3m
        alertname: HoldfastHoldFailed
        exp_alerts:
          - exp_labels: {severity: critical, part: prober, tenant: blue, tenant_namespace: t}
            exp_annotations:
              summary: The hold of the tenant t/blue has failed.
              description: Its controller manager still runs, or was stopped after it had set nodes NotReady. Pods that serve can lose their traffic.
              runbook: docs/runbook.md#holdfastholdfailed
          - exp_labels: {severity: critical, part: prober, tenant: red, tenant_namespace: t}
            exp_annotations:
              summary: The hold of the tenant t/red has failed.
              description: Its controller manager still runs, or was stopped after it had set nodes NotReady. Pods that serve can lose their traffic.
              runbook: docs/runbook.md#holdfastholdfailed
      - {eval_time: 10m, alertname: HoldfastHoldFailed}

  - name: two minutes of blindness, or of failing to restore, raise nothing
    interval: 30s
    input_series:
      - {series: 'holdfast_prober_acting{instance="a"}', values: 1x30}
      - {series: 'holdfast_prober_tenant_state{instance="a",tenant="blue",tenant_namespace="t",state="blind"}', values: 1x4 0x25}
      - {series: 'holdfast_prober_tenant_restore_failing{instance="a",tenant="blue",tenant_namespace="t"}', values: 1x4 0x25}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[15m])
        eval_time: 15m

  - name: the prober is absent while all replicas stand by, and when all are gone
    interval: 30s
    input_series:
      - {series: 'holdfast_prober_acting{instance="a"}', values: 1x1 0x9 1x3 stale}
      - {series: 'holdfast_prober_acting{instance="b"}', values: 0x15 stale}
    alert_rule_test:
      - {eval_time: 3m30s, alertname: HoldfastProberAbsent}
      - eval_time: 4m
        alertname: HoldfastProberAbsent
        exp_alerts: &absent
          - exp_labels: {severity: critical, part: prober}
            exp_annotations:
              summary: No replica of the prober acts.
              description: No tenant is protected, and what is lowered stays lowered.
              runbook: docs/runbook.md#holdfastproberabsent
      - {eval_time: 6m, alertname: HoldfastProberAbsent}
      - {eval_time: 11m, alertname: HoldfastProberAbsent, exp_alerts: *absent}

  - name: a tenant that stays released is named after an hour
    interval: 30s
    input_series:
      - {series: 'holdfast_prober_acting{instance="a"}', values: 1x130}
      - {series: 'holdfast_prober_tenant_state{instance="a",tenant="blue",tenant_namespace="t",state="released"}', values: 1x130}
      - {series: 'holdfast_prober_tenant_state{instance="a",tenant="recovered",tenant_namespace="t",state="released"}', values: 1x60 0x70}
    alert_rule_test:
      - {eval_time: 59m, alertname: HoldfastTenantReleased}
      - eval_time: 61m
        alertname: HoldfastTenantReleased
        exp_alerts:
          - exp_labels: {severity: warning, part: prober, tenant: blue, tenant_namespace: t}
            exp_annotations:
              summary: The tenant t/blue has not recovered since its hold was released.
              description: The tenant is not protected until it has.
              runbook: docs/runbook.md#holdfasttenantreleased

  - name: a controller manager's hold is one alert through a change of leader
    interval: 30s
    input_series:
      - {series: 'holdfast_hold_active{job="kcm",namespace="blue",instance="a"}', values: 0x3 1x5 stale}
      - {series: 'holdfast_hold_active{job="kcm",namespace="blue",instance="b"}', values: 0x11 1x7 0x12}
      - {series: 'holdfast_hold_active{job="kcm",namespace="calm",instance="c"}', values: 0x32}
      - {series: 'holdfast_hold_observe_only{job="kcm",namespace="blue",instance="b"}', values: 0x32}
      - {series: 'holdfast_hold_active{job="kcm",namespace="observer",instance="d"}', values: 1x32}
      - {series: 'holdfast_hold_observe_only{job="kcm",namespace="observer",instance="d"}', values: 1x32}
    alert_rule_test:
      - {eval_time: 90s, alertname: HoldfastHoldActive}
      - eval_time: 2m
        alertname: HoldfastHoldActive
        exp_alerts: &holding
          - exp_labels: {severity: critical, part: controller-manager, job: kcm, namespace: blue}
            exp_annotations:
              summary: The job kcm holds its nodes.
              description: More than a few of its kubelets have lost the API server. Their nodes stay Ready unless they are found dead.
              runbook: docs/runbook.md#holdfastholdactive
      - {eval_time: 5m30s, alertname: HoldfastHoldActive, exp_alerts: *holding}
      - {eval_time: 6m, alertname: HoldfastHoldActive, exp_alerts: *holding}
      - {eval_time: 12m, alertname: HoldfastHoldActive}

  - name: a few held nodes warn, and only more, or the only one, page
    interval: 30s
    input_series:
      - {series: 'holdfast_hold_active{job="kcm",namespace="blue"}', values: 1x40}
      - {series: 'holdfast_hold_nodes{job="kcm",namespace="blue",kind="counted"}', values: 20x29 1x10}
      - {series: 'holdfast_hold_nodes{job="kcm",namespace="blue",kind="late"}', values: 2x19 3x9 1x10}
      - {series: 'holdfast_hold_nodes{job="kcm",namespace="blue",kind="held"}', values: 2x19 3x9 1x10}
      - {series: 'holdfast_hold_nodes{job="kcm",namespace="calm",kind="held"}', values: 0 1 1 0x37}
    alert_rule_test:
      - {eval_time: 2m, alertname: HoldfastNodeHeld}
      - eval_time: 4m
        alertname: HoldfastNodeHeld
        exp_alerts:
          - exp_labels: {severity: warning, part: controller-manager, job: kcm, namespace: blue}
            exp_annotations:
              summary: The job kcm keeps 2 silent nodes Ready.
              description: Their kubelets have crashed or are cut off, and no alert on NotReady nodes will say so.
              runbook: docs/runbook.md#holdfastnodeheld
      - {eval_time: 9m, alertname: HoldfastHoldActive}
      - {eval_time: 11m, alertname: HoldfastHoldActive, exp_alerts: *holding}
      - {eval_time: 19m, alertname: HoldfastHoldActive, exp_alerts: *holding}

  - name: only writes that keep failing warn
    interval: 30s
    input_series:
      - {series: 'holdfast_hold_write_errors_total{job="kcm",namespace="blue"}', values: 0+5x20}
      - {series: 'holdfast_hold_write_errors_total{job="kcm",namespace="calm"}', values: 0 9x19}
    alert_rule_test:
      - eval_time: 7m
        alertname: HoldfastHoldWritesFailing
        exp_alerts:
          - exp_labels: {severity: warning, part: controller-manager, job: kcm, namespace: blue}
            exp_annotations:
              summary: The job kcm cannot write to held nodes or their pods.
              description: New pods may be scheduled to held nodes, and nodes that have returned may stay tainted.
              runbook: docs/runbook.md#holdfastholdwritesfailing

  - name: the sentinel's hold raises the same alert
    interval: 30s
    input_series:
      - {series: 'holdfast_hold_active{job="sentinel",namespace="blue"}', values: 1x4}
    alert_rule_test:
      - eval_time: 1m
        alertname: HoldfastHoldActive
        exp_alerts:
          - exp_labels: {severity: critical, part: sentinel, job: sentinel, namespace: blue}
            exp_annotations:
              summary: The job sentinel holds its nodes.
              description: More than a few of its kubelets have lost the API server. Their nodes stay Ready unless they are found dead.
              runbook: docs/runbook.md#holdfastholdactive
