prober:
  enabled: true
  tenantNamespaces: [tenant]
  config:
    kcmNodeMonitorGraceDuration: 30s
    kubeConfigSecretName: kubeconfig
    dependentResourceInfos:
      - {ref: {apiVersion: apps/v1, kind: Deployment, name: kube-controller-manager}, scaleDown: {level: 0}, scaleUp: {level: 0}}
weeder:
  enabled: true
  config:
    servicesAndDependantSelectors:
      database: {podSelectors: [{matchLabels: {needs: database}}]}
gateway:
  enabled: true
recommender:
  enabled: true
  args: [--recommender-interval=1s]
controllerManager:
  enabled: true
  args: [--node-monitor-grace-period=30s]
