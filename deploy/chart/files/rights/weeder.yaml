# The weeder's rights, in all namespaces and in its own.
lease: dwd-weeder-leader-election
cluster:
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, delete]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  # Live tuning.
  - {apiGroups: [customize.core.cnrm.cloud.google.com], resources: [controllerreconcilers], resourceNames: [holdfast-weeder], verbs: [get, list, watch]}
  - {apiGroups: [customize.core.cnrm.cloud.google.com], resources: [controllerreconcilers/status], resourceNames: [holdfast-weeder], verbs: [patch]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], resourceNames: [controllerreconcilers.customize.core.cnrm.cloud.google.com], verbs: [list, watch]}
namespace:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [dwd-weeder-leader-election], verbs: [get, update]}
