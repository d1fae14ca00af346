# The gateway's class, its account and the rights that it needs: see docs/gateway.md.
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: holdfast
spec:
  controllerName: holdfast.dev/gateway
---
apiVersion: v1
kind: Namespace
metadata:
  name: holdfast-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: holdfast-gateway
  namespace: holdfast-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: holdfast-gateway
rules:
  - apiGroups: [""]
    resources: [namespaces, nodes, services, secrets, configmaps]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses, gateways, listenersets, httproutes, grpcroutes, tlsroutes, tcproutes, referencegrants, backendtlspolicies]
    verbs: [list, watch]
  - apiGroups: [networking.gke.io]
    resources: [lbpolicies, gcpbackendpolicies, healthcheckpolicies]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [services/status]
    verbs: [update]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses/status, gateways/status, httproutes/status, grpcroutes/status, tlsroutes/status, tcproutes/status,
      listenersets/status, backendtlspolicies/status]
    verbs: [update]
  - apiGroups: [networking.gke.io]
    resources: [lbpolicies/status, gcpbackendpolicies/status, healthcheckpolicies/status]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: holdfast-gateway
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: holdfast-gateway}
subjects:
  - {kind: ServiceAccount, name: holdfast-gateway, namespace: holdfast-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: holdfast-gateway-election
  namespace: holdfast-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [holdfast-gateway]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: holdfast-gateway-election
  namespace: holdfast-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: holdfast-gateway-election}
subjects:
  - {kind: ServiceAccount, name: holdfast-gateway, namespace: holdfast-system}
