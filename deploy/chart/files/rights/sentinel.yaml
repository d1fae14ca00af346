# The rights of the sentinel's writers, in all namespaces and in their own.
lease: holdfast-sentinel
cluster:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch, patch]}
  - {apiGroups: [""], resources: [nodes/status, pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, delete]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  # An agent proves its pod by a token.
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  # Live tuning.
  - {apiGroups: [customize.core.cnrm.cloud.google.com], resources: [controllerreconcilers], resourceNames: [holdfast-sentinel], verbs: [get, list, watch]}
  - {apiGroups: [customize.core.cnrm.cloud.google.com], resources: [controllerreconcilers/status], resourceNames: [holdfast-sentinel], verbs: [patch]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], resourceNames: [controllerreconcilers.customize.core.cnrm.cloud.google.com], verbs: [list, watch]}
namespace:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [holdfast-sentinel], verbs: [get, update]}
  # The policy's parameter. It is created by server-side apply, the only way in which a name limits `create`.
  - {apiGroups: [""], resources: [serviceaccounts], resourceNames: [holdfast-sentinel-hold], verbs: [get, patch, create]}
