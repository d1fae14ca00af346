# For a HyperShift management cluster whose HostedClusters are in the namespace
# "clusters". docs/hosts.md has the steps.
kcmNodeMonitorGraceDuration: 50s
dependentResourceInfos:
  # HyperShift copies this pausedUntil over the HostedControlPlane's, so both are paused.
  - ref: {apiVersion: hypershift.openshift.io/v1beta1, kind: HostedCluster, name: $(TENANT)}
    outside: {namespace: clusters, tenantNamespace: clusters-$(TENANT)}
    pause: {field: spec.pausedUntil, value: "true"}
    # The pause also stops the repair of the load balancer.
    liftPauseEvery: 5m
    scaleDown: {level: 0}
    scaleUp: {level: 4}
  # The HostedControlPlane owns the Deployments. Waiting for HyperShift's copy would take too long.
  - ref: {apiVersion: hypershift.openshift.io/v1beta1, kind: HostedControlPlane, name: $(TENANT)}
    pause: {field: spec.pausedUntil, value: "true"}
    liftPauseEvery: 5m
    scaleDown: {level: 1}
    scaleUp: {level: 3}
  # Cluster API runs while the pauses above are lifted, and must replace no machine.
  - ref: {apiVersion: cluster.x-k8s.io/v1beta1, kind: MachineHealthCheck}
    selector: cluster.x-k8s.io/cluster-name
    pause: {annotation: cluster.x-k8s.io/paused, value: ""}
    optional: true
    scaleDown: {level: 1}
    # A node can stay NotReady for most of a minute after its lease is renewed again.
    scaleUp: {level: 1, initialDelay: 60s}
  # karpenter-operator ignores the pause, and would scale karpenter up again.
  - ref: {apiVersion: apps/v1, kind: Deployment, name: karpenter-operator}
    optional: true
    scaleDown: {level: 2}
    scaleUp: {level: 2}
  - ref: {apiVersion: apps/v1, kind: Deployment, name: karpenter}
    optional: true
    scaleDown: {level: 3}
    scaleUp: {level: 1, initialDelay: 60s}
  - ref: {apiVersion: apps/v1, kind: Deployment, name: cluster-autoscaler}
    optional: true
    scaleDown: {level: 2}
    scaleUp: {level: 1, initialDelay: 60s}
  - ref: {apiVersion: apps/v1, kind: Deployment, name: kube-controller-manager}
    scaleDown: {level: 3}
    scaleUp: {level: 0}
