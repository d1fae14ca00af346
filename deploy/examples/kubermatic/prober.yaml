# For a Kubermatic seed. docs/hosts.md has the steps.
kubeConfigSecretName: unused
kcmNodeMonitorGraceDuration: 40s
dependentResourceInfos:
  # Paused first and resumed last, or Kubermatic would scale the others up again.
  - ref: {apiVersion: kubermatic.k8c.io/v1, kind: Cluster, name: $(TENANT)}
    outside: {tenantNamespace: cluster-$(TENANT)}
    pause: {field: spec.pause, value: true}
    scaleDown: {level: 0}
    scaleUp: {level: 2}
  - ref: {apiVersion: apps/v1, kind: Deployment, name: machine-controller}
    optional: true
    scaleDown: {level: 1}
    scaleUp: {level: 1}
  - ref: {apiVersion: apps/v1, kind: Deployment, name: controller-manager}
    scaleDown: {level: 2}
    scaleUp: {level: 0}
