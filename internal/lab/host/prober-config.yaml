# Required, although the lab's tenants are found by the label on their Secrets.
kubeConfigSecretName: kubeconfig
kcmNodeMonitorGraceDuration: %s
dependentResourceInfos:
  - ref: {apiVersion: apps/v1, kind: Deployment, name: kube-controller-manager}
    scaleDown: {level: 1}
    scaleUp: {level: 0}
  - ref: {apiVersion: apps/v1, kind: Deployment, name: machine-controller-manager}
    scaleDown: {level: 0}
    scaleUp: {level: 1}
  - ref: {apiVersion: apps/v1, kind: Deployment, name: cluster-autoscaler}
    scaleDown: {level: 0}
    scaleUp: {level: 2}
