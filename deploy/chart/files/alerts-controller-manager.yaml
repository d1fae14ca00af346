# A Prometheus rule for the chart's own controller manager, which it knows by the name of its Lease.
# It is not in alerts.yaml, since it would never end in a cluster that has none.
groups:
  - name: holdfast-chart-controller-manager
    rules:
      - alert: HoldfastControllerManagerAbsent
        expr: absent(leader_election_master_status{name="holdfast-controller-manager"} == 1)
        for: 3m
        labels:
          severity: critical
          part: controller-manager
        annotations:
          summary: No replica of holdfast's controller manager leads.
          description: No dead node is marked, its pods keep their endpoints, and new nodes keep their not-ready taint.
          runbook: docs/runbook.md#holdfastcontrollermanagerabsent
