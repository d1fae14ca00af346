# The rights of a controller manager that runs only the node lifecycle and taint eviction controllers,
# in all namespaces and in its own.
lease: holdfast-controller-manager
cluster:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [nodes/status, pods/status], verbs: [patch, update]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, delete]}
  - {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, patch, update]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch]}
  # The witness finds the ports of pods here.
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  # Live tuning.
  - {apiGroups: [customize.core.cnrm.cloud.google.com], resources: [controllerreconcilers], resourceNames: [holdfast-controller-manager], verbs: [get, list, watch]}
  - {apiGroups: [customize.core.cnrm.cloud.google.com], resources: [controllerreconcilers/status], resourceNames: [holdfast-controller-manager], verbs: [patch]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], resourceNames: [controllerreconcilers.customize.core.cnrm.cloud.google.com], verbs: [list, watch]}
namespace:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [holdfast-controller-manager], verbs: [get, update]}
