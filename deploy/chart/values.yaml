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
  # The addresses in statuses. By default, that of the leading pod.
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

monitoring:
  podMonitor: false
  prometheusRule: false
  # A ConfigMap with the label grafana_dashboard, for Grafana's sidecar.
  dashboard: false
  # Labels for the three objects above, for Prometheus to select them by.
  labels: {}
