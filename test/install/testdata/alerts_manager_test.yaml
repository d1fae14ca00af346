# For `promtool test rules`. A sample is 30 s.
rule_files: [../../../deploy/chart/files/alerts-controller-manager.yaml]
evaluation_interval: 30s
tests:
  - name: the chart's controller manager is absent without a leader, but not during a change of leader
    interval: 30s
    input_series:
      # a dies at 2m, and b leads from 3m. From 6m it only stands by, and at 12m it is gone too.
      - {series: 'leader_election_master_status{name="holdfast-controller-manager",instance="a"}', values: 1x3 stale}
      - {series: 'leader_election_master_status{name="holdfast-controller-manager",instance="b"}', values: 0x5 1x5 0x11 stale}
      - {series: 'leader_election_master_status{name="kube-controller-manager",instance="stock"}', values: 1x40}
    alert_rule_test:
      - {eval_time: 2m30s, alertname: HoldfastControllerManagerAbsent}
      - {eval_time: 8m30s, alertname: HoldfastControllerManagerAbsent}
      - eval_time: 9m
        alertname: HoldfastControllerManagerAbsent
        exp_alerts: &leaderless
          - exp_labels: {severity: critical, part: controller-manager}
            exp_annotations:
              summary: No replica of holdfast's controller manager leads.
              description: No dead node is marked, its pods keep their endpoints, and new nodes keep their not-ready taint.
              runbook: docs/runbook.md#holdfastcontrollermanagerabsent
      - {eval_time: 18m, alertname: HoldfastControllerManagerAbsent, exp_alerts: *leaderless}
