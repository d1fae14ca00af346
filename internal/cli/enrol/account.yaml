# The prober's account in a tenant, with only the permissions that it needs.
apiVersion: v1
kind: ServiceAccount
metadata: {namespace: kube-system, name: holdfast-prober}
---
# A token that does not expire: during a hold, nothing could be relied on to renew it.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  namespace: kube-system
  name: holdfast-prober
  annotations: {kubernetes.io/service-account.name: holdfast-prober}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: holdfast-prober-nodes}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
  # Optional: a long hold then runs the controller manager only when there is something to sign.
  - {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: holdfast-prober-nodes}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: holdfast-prober-nodes}
subjects: [{kind: ServiceAccount, namespace: kube-system, name: holdfast-prober}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {namespace: kube-node-lease, name: holdfast-prober}
rules: [{apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {namespace: kube-node-lease, name: holdfast-prober}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: holdfast-prober}
subjects: [{kind: ServiceAccount, namespace: kube-system, name: holdfast-prober}]
---
# Optional: such a run is then timed from the moment that the controller manager takes its Lease.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {namespace: kube-system, name: holdfast-prober}
rules: [{apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [kube-controller-manager], verbs: [list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {namespace: kube-system, name: holdfast-prober}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: holdfast-prober}
subjects: [{kind: ServiceAccount, namespace: kube-system, name: holdfast-prober}]
