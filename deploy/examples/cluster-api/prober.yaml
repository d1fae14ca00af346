# Keeps Cluster API from replacing machines during a meltdown. docs/hosts.md has the steps.
# Kubernetes' default. It was 40s before 1.32.
kcmNodeMonitorGraceDuration: 50s
dependentResourceInfos:
  # Before Cluster API 1.11, the version is v1beta1.
  - ref: {apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineHealthCheck}
    selector: cluster.x-k8s.io/cluster-name=$(TENANT)
    pause: {annotation: cluster.x-k8s.io/paused, value: ""}
    # A MachineHealthCheck would replace machines that are only cut off.
    restoreOnGiveWay: false
    scaleDown: {level: 0}
    # A node can stay NotReady for most of a minute after its lease is renewed again.
    scaleUp: {level: 0, initialDelay: 60s}
