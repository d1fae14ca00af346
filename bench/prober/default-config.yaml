# Gardener's dependents and levels, with every timing left at its default.
kubeConfigSecretName: shoot-access-dependency-watchdog-probe
dependentResourceInfos:
  - ref: {apiVersion: apps/v1, kind: Deployment, name: kube-controller-manager}
    scaleDown: {level: 1}
    scaleUp: {level: 0}
  - ref: {apiVersion: apps/v1, kind: Deployment, name: machine-controller-manager}
    scaleDown: {level: 0}
    scaleUp: {level: 1}
  - ref: {apiVersion: apps/v1, kind: Deployment, name: cluster-autoscaler}
    optional: true
    scaleDown: {level: 0}
    scaleUp: {level: 2}
