# Prometheus rules for the sentinel. Its holds raise the alerts of the group holdfast-controller-manager in
# alerts.yaml, so load that too. These are not in it, since the first would never end in a cluster without a sentinel.
groups:
  - name: holdfast-sentinel
    rules:
      - alert: HoldfastSentinelAbsent
        expr: absent(holdfast_sentinel_role{role=~"leader|blind"} == 1)
        for: 3m
        labels:
          severity: critical
          part: sentinel
        annotations:
          summary: No writer of the sentinel leads.
          description: No endpoint fails over early, and a dead node may stay Ready until the policy expires.
          runbook: docs/runbook.md#holdfastsentinelabsent

      # No writer leads in a total cut, so this is the only alert that such a hold raises.
      - alert: HoldfastSentinelBlind
        expr: |
          count by (cluster) (holdfast_sentinel_role{role="blind"} == 1)
          unless on (cluster) holdfast_sentinel_role{role="leader"} == 1
        for: 1m
        labels:
          severity: critical
          part: sentinel
        annotations:
          summary: The sentinel's writers cannot reach the API server.
          description: The API server is down, or all nodes are cut off. The policy keeps the nodes Ready until it expires.
          runbook: docs/runbook.md#holdfastsentinelblind

      # A leader moves the expiry on, however near it is.
      - alert: HoldfastSentinelExpiresSoon
        expr: |
          max by (cluster) (holdfast_sentinel_policy_expiry_timestamp_seconds) - time() > 0 < 15 * 60
          unless on (cluster) holdfast_sentinel_role{role="leader"} == 1
        for: 1m
        labels:
          severity: critical
          part: sentinel
        annotations:
          summary: The sentinel's policy expires in {{ $value | humanizeDuration }}.
          description: Nodes that are cut off then go NotReady, and their pods lose their endpoints, unless you extend the hold.
          runbook: docs/runbook.md#holdfastsentinelexpiressoon

      - alert: HoldfastSentinelHoldsNothing
        expr: |
          max by (cluster) (holdfast_sentinel_policy_expiry_timestamp_seconds) <= time()
          unless on (cluster) holdfast_sentinel_standing_down == 1
        for: 3m
        labels:
          severity: warning
          part: sentinel
        annotations:
          summary: The sentinel's policy is not in force.
          description: Nodes that are cut off go NotReady, as under stock Kubernetes.
          runbook: docs/runbook.md#holdfastsentinelholdsnothing

      - alert: HoldfastSentinelPolicyDoesNotBind
        expr: sum by (cluster) (increase(holdfast_sentinel_marked_while_held_total[1h])) > 0
        labels:
          severity: critical
          part: sentinel
        annotations:
          summary: A node went NotReady while the sentinel held it.
          description: The policy does not bind this cluster's node controller, so the cluster is not protected.
          runbook: docs/runbook.md#holdfastsentinelpolicydoesnotbind

      - alert: HoldfastSentinelAgentsMissing
        expr: |
          max by (cluster) (
            holdfast_sentinel_agents{state="expected"} - ignoring (state) holdfast_sentinel_agents{state="connected"}
            and ignoring (role) holdfast_sentinel_role{role="leader"} == 1
          ) > 0
        for: 15m
        labels:
          severity: warning
          part: sentinel
        annotations:
          summary: The sentinel's leader has no connection from {{ $value }} agents.
          description: Their nodes report no dead peer, and cannot relay for a writer that is cut off.
          runbook: docs/runbook.md#holdfastsentinelagentsmissing

  # Leave this out where the sentinel is meant to stand down.
  - name: holdfast-sentinel-standing-down
    rules:
      - alert: HoldfastSentinelStandingDown
        expr: max by (cluster, reason) (holdfast_sentinel_standing_down) == 1
        for: 15m
        labels:
          severity: warning
          part: sentinel
        annotations:
          summary: The sentinel's hold stands down, for the reason {{ $labels.reason }}.
          description: The sentinel holds no node.
          runbook: docs/runbook.md#holdfastsentinelstandingdown
