# The rights of the Job that takes the hold's taints and conditions off the nodes after the sentinel is
# uninstalled. They exist only while the Job runs.
cluster:
  - {apiGroups: [""], resources: [nodes], verbs: [list, patch]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
