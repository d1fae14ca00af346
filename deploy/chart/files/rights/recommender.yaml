# The recommender's rights, in all namespaces and in its own. The Lease is that of its default name.
lease: holdfast-recommender-holdfast
cluster:
  - {apiGroups: [autoscaling.k8s.io], resources: [verticalpodautoscalers], verbs: [list, watch]}
  - {apiGroups: [autoscaling.k8s.io], resources: [verticalpodautoscalers/status], verbs: [patch]}
  - {apiGroups: [autoscaling.k8s.io], resources: [verticalpodautoscalercheckpoints], verbs: [list]}
  - {apiGroups: [holdfast.dev], resources: [recommendercheckpoints], verbs: [get, list, create, update, delete]}
  - {apiGroups: [metrics.k8s.io], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [pods, replicationcontrollers, nodes], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [apps], resources: [deployments, replicasets, statefulsets, daemonsets], verbs: [list, watch]}
  - {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [list, watch]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, watch]}
  - {apiGroups: ["*"], resources: ["*/scale"], verbs: [get]}
  # Live tuning.
  - {apiGroups: [customize.core.cnrm.cloud.google.com], resources: [controllerreconcilers], resourceNames: [holdfast-recommender], verbs: [get, list, watch]}
  - {apiGroups: [customize.core.cnrm.cloud.google.com], resources: [controllerreconcilers/status], resourceNames: [holdfast-recommender], verbs: [patch]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], resourceNames: [controllerreconcilers.customize.core.cnrm.cloud.google.com], verbs: [list, watch]}
namespace:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [holdfast-recommender-holdfast], verbs: [get, update]}
