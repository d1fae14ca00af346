# For `promtool test rules`. A sample is a minute.
rule_files: [../../../deploy/chart/files/alerts-sentinel.yaml]
evaluation_interval: 30s
tests:
  - name: a total cut is blind, then expires soon, and then holds nothing
    interval: 1m
    input_series:
      # The last leader set the expiry to 30m.
      - {series: 'holdfast_sentinel_role{role="leader",instance="a"}', values: 1 0x40}
      - {series: 'holdfast_sentinel_role{role="blind",instance="a"}', values: 0 1x40}
      - {series: 'holdfast_sentinel_policy_expiry_timestamp_seconds{instance="a"}', values: 1800x40}
      - {series: 'holdfast_sentinel_standing_down{reason="observe_only",instance="a"}', values: 0x40}
    alert_rule_test:
      - {eval_time: 1m, alertname: HoldfastSentinelBlind}
      - eval_time: 2m
        alertname: HoldfastSentinelBlind
        exp_alerts:
          - exp_labels: {severity: critical, part: sentinel}
            exp_annotations:
              summary: The sentinel's writers cannot reach the API server.
              description: The API server is down, or all nodes are cut off. The policy keeps the nodes Ready until it expires.
              runbook: docs/runbook.md#holdfastsentinelblind
      - {eval_time: 10m, alertname: HoldfastSentinelAbsent}
      - {eval_time: 15m, alertname: HoldfastSentinelExpiresSoon}
      - eval_time: 20m
        alertname: HoldfastSentinelExpiresSoon
        exp_alerts:
          - exp_labels: {severity: critical, part: sentinel}
            exp_annotations:
              summary: The sentinel's policy expires in 10m 0s.
              description: Nodes that are cut off then go NotReady, and their pods lose their endpoints, unless you extend the hold.
              runbook: docs/runbook.md#holdfastsentinelexpiressoon
      - {eval_time: 31m, alertname: HoldfastSentinelExpiresSoon}
      - {eval_time: 29m, alertname: HoldfastSentinelHoldsNothing}
      - eval_time: 33m
        alertname: HoldfastSentinelHoldsNothing
        exp_alerts:
          - exp_labels: {severity: warning, part: sentinel}
            exp_annotations:
              summary: The sentinel's policy is not in force.
              description: Nodes that are cut off go NotReady, as under stock Kubernetes.
              runbook: docs/runbook.md#holdfastsentinelholdsnothing

  - name: a leader with a short maximum hold, beside a blind writer, raises nothing
    interval: 1m
    input_series:
      - {series: 'holdfast_sentinel_role{role="leader",instance="a"}', values: 1x20}
      - {series: 'holdfast_sentinel_role{role="blind",instance="b"}', values: 1x20}
      - {series: 'holdfast_sentinel_policy_expiry_timestamp_seconds{instance="a"}', values: 300+60x20}
      - {series: 'holdfast_sentinel_policy_expiry_timestamp_seconds{instance="b"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 10m, alertname: HoldfastSentinelBlind}
      - {eval_time: 10m, alertname: HoldfastSentinelAbsent}
      - {eval_time: 10m, alertname: HoldfastSentinelExpiresSoon}
      - {eval_time: 10m, alertname: HoldfastSentinelHoldsNothing}

  - name: it is absent without a leader, but not during a change of leader
    interval: 1m
    input_series:
      - {series: 'holdfast_sentinel_role{role="leader",instance="a"}', values: 1 1 stale}
      - {series: 'holdfast_sentinel_role{role="leader",instance="b"}', values: 0x2 1x2 0x9}
      - {series: 'holdfast_sentinel_role{role="standby",instance="b"}', values: 1x2 0x2 1x9}
    alert_rule_test:
      - {eval_time: 2m30s, alertname: HoldfastSentinelAbsent}
      - {eval_time: 8m, alertname: HoldfastSentinelAbsent}
      - eval_time: 9m
        alertname: HoldfastSentinelAbsent
        exp_alerts:
          - exp_labels: {severity: critical, part: sentinel}
            exp_annotations:
              summary: No writer of the sentinel leads.
              description: No endpoint fails over early, and a dead node may stay Ready until the policy expires.
              runbook: docs/runbook.md#holdfastsentinelabsent

  - name: one that stands down says only that
    interval: 1m
    input_series:
      - {series: 'holdfast_sentinel_policy_expiry_timestamp_seconds{instance="a"}', values: 0x20}
      - {series: 'holdfast_sentinel_standing_down{reason="controller_manager",instance="a"}', values: 1x20}
      - {series: 'holdfast_sentinel_standing_down{reason="observe_only",instance="a"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 14m, alertname: HoldfastSentinelStandingDown}
      - eval_time: 15m
        alertname: HoldfastSentinelStandingDown
        exp_alerts:
          - exp_labels: {severity: warning, part: sentinel, reason: controller_manager}
            exp_annotations:
              summary: The sentinel's hold stands down, for the reason controller_manager.
              description: The sentinel holds no node.
              runbook: docs/runbook.md#holdfastsentinelstandingdown
      - {eval_time: 15m, alertname: HoldfastSentinelHoldsNothing}

  - name: one node that is marked while held alerts for an hour
    interval: 1m
    input_series:
      - {series: 'holdfast_sentinel_marked_while_held_total{instance="a"}', values: 0x4 1x70}
    alert_rule_test:
      - {eval_time: 4m, alertname: HoldfastSentinelPolicyDoesNotBind}
      - eval_time: 5m
        alertname: HoldfastSentinelPolicyDoesNotBind
        exp_alerts:
          - exp_labels: {severity: critical, part: sentinel}
            exp_annotations:
              summary: A node went NotReady while the sentinel held it.
              description: The policy does not bind this cluster's node controller, so the cluster is not protected.
              runbook: docs/runbook.md#holdfastsentinelpolicydoesnotbind
      - {eval_time: 70m, alertname: HoldfastSentinelPolicyDoesNotBind}

  - name: only the leader's agents count, and not during an upgrade
    interval: 1m
    input_series:
      - {series: 'holdfast_sentinel_role{role="leader",instance="a"}', values: 1x40}
      - {series: 'holdfast_sentinel_agents{state="expected",instance="a"}', values: 10x40}
      - {series: 'holdfast_sentinel_agents{state="connected",instance="a"}', values: 7x4 10x14 8x20}
      - {series: 'holdfast_sentinel_role{role="leader",instance="b"}', values: 0x40}
      - {series: 'holdfast_sentinel_agents{state="expected",instance="b"}', values: 10x40}
      - {series: 'holdfast_sentinel_agents{state="connected",instance="b"}', values: 0x40}
    alert_rule_test:
      - {eval_time: 4m, alertname: HoldfastSentinelAgentsMissing}
      - {eval_time: 19m, alertname: HoldfastSentinelAgentsMissing}
      - eval_time: 35m
        alertname: HoldfastSentinelAgentsMissing
        exp_alerts:
          - exp_labels: {severity: warning, part: sentinel}
            exp_annotations:
              summary: The sentinel's leader has no connection from 2 agents.
              description: Their nodes report no dead peer, and cannot relay for a writer that is cut off.
              runbook: docs/runbook.md#holdfastsentinelagentsmissing
