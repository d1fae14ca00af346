# Keeps Cluster API from replacing machines during a meltdown. docs/hosts.md has the steps.
kubeConfigSecretName: unused
kcmNodeMonitorGraceDuration: 40s
dependentResourceInfos:
  # Before Cluster API 1.11, the version is v1beta1.
  - ref: {apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineHealthCheck}
    selector: cluster.x-k8s.io/cluster-name=$(TENANT)
    pause: {annotation: cluster.x-k8s.io/paused, value: ""}
    scaleDown: {level: 0}
    # Time for the kubelets to report their nodes Ready again.
    scaleUp: {level: 0, initialDelay: 10s}
