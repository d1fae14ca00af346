image: {repository: holdfast.invalid/holdfast, tag: test}
prober:
  tenantNamespaces: [blue, green]
  config:
    kubeConfigSecretName: kubeconfig
    kcmNodeMonitorGraceDuration: 20s
    dependentResourceInfos:
      - {ref: {apiVersion: apps/v1, kind: Deployment, name: kube-controller-manager}, scaleDown: {level: 1}, scaleUp: {level: 0}}
      - {ref: {apiVersion: apps/v1, kind: Deployment, name: machine-controller-manager}, scaleDown: {level: 0}, scaleUp: {level: 1}}
      - {ref: {apiVersion: apps/v1, kind: Deployment, name: cluster-autoscaler}, scaleDown: {level: 0}, scaleUp: {level: 1}}
      - {ref: {apiVersion: example.com/v1, kind: WorkerPool, name: $(TENANT)-workers}, scaleDown: {level: 0}, scaleUp: {level: 1, timeout: 5s}}
      - ref: {apiVersion: example.com/v1, kind: RepairPolicy}
        selector: tenant=$(TENANT)
        pause: {annotation: example.com/paused, value: ""}
        scaleDown: {level: 0}
        scaleUp: {level: 2}
weeder:
  config:
    servicesAndDependantSelectors:
      etcd:
        podSelectors: [{matchLabels: {role: apiserver}}]
recommender:
  name: mine
  args: [--recommender-interval=500ms]
controllerManager:
  args: [--node-monitor-grace-period=20s, --node-monitor-period=1s]
sentinel:
  nodeMonitorGracePeriod: 20s
