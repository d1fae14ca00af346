# Gardener's config for its weeder. Use it to run holdfast beside that one with --observe-only.
watchDuration: 5m
servicesAndDependantSelectors:
  etcd-main-client:
    podSelectors:
      - matchLabels: {gardener.cloud/role: controlplane, role: apiserver}
  kube-apiserver:
    podSelectors:
      - matchLabels: {gardener.cloud/role: controlplane}
        matchExpressions:
          - {key: role, operator: NotIn, values: [main, apiserver]}
