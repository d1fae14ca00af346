# The rights of the sentinel's agents, in all namespaces and in their own. Whoever takes over any node
# has them, so the most that they allow is to end the hold, which gives stock behaviour.
cluster:
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
namespace:
  - {apiGroups: [""], resources: [serviceaccounts], resourceNames: [holdfast-sentinel-hold], verbs: [get, delete]}
