# For a Kubermatic seed. docs/hosts.md has the steps.
# Kubernetes' default, which Kubermatic keeps. It was 40s before 1.32.
kcmNodeMonitorGraceDuration: 50s
dependentResourceInfos:
  # Paused before the Deployments and resumed after them, or Kubermatic would scale them up again.
  - ref: {apiVersion: kubermatic.k8c.io/v1, kind: Cluster, name: $(TENANT)}
    outside: {tenantNamespace: cluster-$(TENANT)}
    pause: {field: spec.pause, value: true}
    # The pause also stops the repair of the load balancer, and etcd backups.
    liftPauseEvery: 5m
    scaleDown: {level: 0}
    scaleUp: {level: 2}
  # The backup controller does not watch Clusters, so it stays idle after a pause until
  # an EtcdBackupConfig changes. This annotation has no meaning: removing it only causes such a change.
  - ref: {apiVersion: kubermatic.k8c.io/v1, kind: EtcdBackupConfig}
    selector: project-id
    pause: {annotation: kubermatic.holdfast.dev/cluster-paused, value: "true"}
    liftPauseEvery: 5m
    optional: true
    scaleDown: {level: 0}
    scaleUp: {level: 3, initialDelay: 5s}
  - ref: {apiVersion: apps/v1, kind: Deployment, name: machine-controller}
    optional: true
    scaleDown: {level: 1}
    scaleUp: {level: 1}
  - ref: {apiVersion: apps/v1, kind: Deployment, name: controller-manager}
    scaleDown: {level: 2}
    scaleUp: {level: 0}
