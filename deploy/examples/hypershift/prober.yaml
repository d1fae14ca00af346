# For a HyperShift management cluster whose HostedClusters are in the namespace
# "clusters". docs/hosts.md has the steps.
kubeConfigSecretName: unused
kcmNodeMonitorGraceDuration: 40s
dependentResourceInfos:
  # Its operator overwrites the HostedControlPlane's pausedUntil with this one.
  - ref: {apiVersion: hypershift.openshift.io/v1beta1, kind: HostedCluster, name: $(TENANT)}
    outside: {namespace: clusters, tenantNamespace: clusters-$(TENANT)}
    pause: {field: spec.pausedUntil, value: "true"}
    scaleDown: {level: 0}
    scaleUp: {level: 3}
  # This one runs the Deployments, and there is no time to wait for that copy.
  - ref: {apiVersion: hypershift.openshift.io/v1beta1, kind: HostedControlPlane, name: $(TENANT)}
    pause: {field: spec.pausedUntil, value: "true"}
    scaleDown: {level: 1}
    scaleUp: {level: 2}
  - ref: {apiVersion: apps/v1, kind: Deployment, name: cluster-autoscaler}
    optional: true
    scaleDown: {level: 2}
    scaleUp: {level: 1}
  - ref: {apiVersion: apps/v1, kind: Deployment, name: kube-controller-manager}
    scaleDown: {level: 3}
    scaleUp: {level: 0}
