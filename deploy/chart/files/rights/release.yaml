# The rights of the Job that ends all holds after the prober is uninstalled, in all namespaces and in
# its own. The chart adds those on the dependents. They exist only while the Job runs.
# They are not narrowed to prober.tenantNamespaces: a Role in a namespace that has gone would stop the Job,
# and one that has left the list may still have a hold.
cluster:
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, patch]}
  - {apiGroups: [extensions.gardener.cloud], resources: [clusters], verbs: [get, list, patch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  - {apiGroups: [apps], resources: [deployments], verbs: [list]}
namespace:
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [dwd-prober-leader-election], verbs: [get, update]}
