apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
staticPodPath: /etc/kubernetes/manifests
authentication: {x509: {clientCAFile: /etc/kubernetes/pki/ca.crt}}
clusterDomain: cluster.local
clusterDNS: [{{.DNS}}]
nodeLeaseDurationSeconds: {{.LeaseDurationSeconds}}
nodeStatusUpdateFrequency: {{.Renewal}}
nodeStatusReportFrequency: 5m
# A node has no cgroups of its own, so it enforces no limit and evicts nothing.
featureGates: {KubeletInUserNamespace: true}
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
evictionHard: {memory.available: 0%}
failSwapOn: false
localStorageCapacityIsolation: false
makeIPTablesUtilChains: false
# An image that it deleted could not be pulled again.
imageGCHighThresholdPercent: 100
