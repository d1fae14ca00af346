# The prober's rights, in all namespaces and in its own. The chart adds those on its dependents.
# Unless prober.tenantNamespaces has a pattern, it grants the rules for Secrets, ReplicaSets and pods only in those namespaces.
lease: dwd-prober-leader-election
cluster:
  - {apiGroups: [""], resources: [secrets], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  # To stop a controller manager without waiting for the host's controllers. See prober.stopPods.
  - {apiGroups: [apps], resources: [replicasets], verbs: [list]}
  - {apiGroups: [apps], resources: [replicasets/scale], verbs: [patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, delete]}
  # Used only where Gardener's kinds exist.
  - {apiGroups: [extensions.gardener.cloud], resources: [clusters], verbs: [list, watch]}
  - {apiGroups: [machine.sapcloud.io], resources: [machines], verbs: [list, watch]}
  # Live tuning.
  - {apiGroups: [customize.core.cnrm.cloud.google.com], resources: [controllerreconcilers], resourceNames: [holdfast-prober], verbs: [get, list, watch]}
  - {apiGroups: [customize.core.cnrm.cloud.google.com], resources: [controllerreconcilers/status], resourceNames: [holdfast-prober], verbs: [patch]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], resourceNames: [controllerreconcilers.customize.core.cnrm.cloud.google.com], verbs: [list, watch]}
namespace:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [dwd-prober-leader-election], verbs: [get, update]}
