# docs/install.md explains these. Each part also takes args, env, volumes, volumeMounts, podLabels,
# podAnnotations, nodeSelector, tolerations, affinity, topologySpreadConstraints and priorityClassName, and:
#   podSecurityContext: {}  # each key overrides the chart's default
#   securityContext: {}     # likewise, for the container
#   serviceAccount: {create: true, name: "", annotations: {}}
#   networkPolicy: {enabled: false, metricsFrom: [{namespaceSelector: {}}], egress: [{}]}
image:
  # Required: where you have pushed the image.
  repository: ""
  # By default, the release's version. A digest overrides the tag.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

crds:
  install: true

rbac:
  # With false, bind the RBAC rules in files/rights yourself.
  create: true

prober:
  enabled: false
  replicas: 2
  resources:
    requests: {cpu: 200m, memory: 128Mi}
  # Required: the namespaces that may enrol tenants. Whoever can label a Secret in one of them chooses an
  # address for the prober to call. With names alone, which must exist, it reads Secrets only there.
  # A pattern, such as "cluster-*" or "*", needs permission to read them everywhere.
  tenantNamespaces: []
  # Required: the config file, as a mapping or as text (--set-file prober.config=prober.yaml).
  # config:
  # The resource of each dependent's kind whose plural is irregular, as in {Kind: resource}.
  plurals: {}
  # Lets it delete pods and scale ReplicaSets in tenantNamespaces, which a host of many tenants needs.
  stopPods: true
  observeOnly: false
  releaseOnUninstall: true
  # Like serviceAccount, for the Job that restores the dependents on uninstall.
  releaseServiceAccount: {}

weeder:
  enabled: false
  replicas: 2
  resources:
    requests: {cpu: 20m, memory: 64Mi}
  # Required, as the prober's is.
  # config:

gateway:
  enabled: false
  replicas: 2
  resources:
    requests: {cpu: 250m, memory: 128Mi}
  # The GatewayClass to create, or "" for none.
  className: holdfast
  # The addresses in statuses. By default, those of the Service.
  addresses: []
  hostNetwork: false
  # How long open requests get when a pod stops.
  drainSeconds: 25
  service:
    type: LoadBalancer
    # The ports of your listeners. With none, there is no Service.
    ports: [80, 443]
    annotations: {}

recommender:
  enabled: false
  replicas: 2
  resources:
    requests: {cpu: 50m, memory: 256Mi}
  # What a VerticalPodAutoscaler names in spec.recommenders.
  name: holdfast

# Runs the two controllers that set nodes NotReady and evict their pods.
# Turn them off in kube-controller-manager.
controllerManager:
  enabled: false
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  # On a worker node it would be cut off with the kubelets. This is added to any affinity of yours.
  onControlPlane: true
  # Only this controller manager removes the taint of a node that is uncordoned or Ready again,
  # so it must tolerate those taints.
  tolerations:
    - {operator: Exists, effect: NoSchedule}

# Holds cut-off nodes under the stock controller manager, and removes a dead node's endpoints in seconds.
# A cluster can have one. The keys at this level are the writers'.
sentinel:
  enabled: false
  replicas: 3
  # A writer caches all nodes and pods. Among 5,000 nodes, it takes 300Mi before any pod of yours.
  resources:
    requests: {cpu: 50m, memory: 128Mi}
  observeOnly: false
  fastFailover: true
  # That of the cluster's kube-controller-manager: by default 50s, or 40s before Kubernetes 1.32.
  nodeMonitorGracePeriod: 50s
  # How long a hold lasts after the last writer has lost the API server.
  maxHold: 30m
  # The users as which the node controller writes. The policy refuses nobody else.
  controllers:
    - system:serviceaccount:kube-system:node-controller
    - system:kube-controller-manager
  # Not the hold's taint: a writer must not be scheduled to a node that is cut off.
  tolerations:
    - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
    # A writer on a node that is NotReady is replaced after 10 s, in place of the usual 5 minutes.
    - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 10}
    - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 10}
  # Like serviceAccount, for the Job that takes the hold's taints off the nodes on uninstall.
  uninstallServiceAccount: {}
  # Takes a part's keys but enabled, replicas and topologySpreadConstraints. By default, its networkPolicy
  # and priorityClassName are the writers'.
  agent:
    resources:
      requests: {cpu: 5m, memory: 32Mi}
    # Lets an agent probe its node's pods through network policies. Pod Security allows it only as privileged.
    hostNetwork: false
    tolerations:
      - {operator: Exists}

monitoring:
  podMonitor: false
  prometheusRule: false
  # A ConfigMap with the label grafana_dashboard, for Grafana's sidecar.
  dashboard: false
  # Labels for the three objects above, for Prometheus to select them by.
  labels: {}
