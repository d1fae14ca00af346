# The gateway's rights, in all namespaces and in its own.
lease: holdfast-gateway
cluster:
  - {apiGroups: [""], resources: [namespaces, nodes, services, secrets, configmaps], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [get]}
  - {apiGroups: [""], resources: [services/status], verbs: [update]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses, gateways, listenersets, httproutes, grpcroutes, tlsroutes, tcproutes, referencegrants, backendtlspolicies]
    verbs: [list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses/status, gateways/status, httproutes/status, grpcroutes/status, tlsroutes/status, tcproutes/status,
      listenersets/status, backendtlspolicies/status]
    verbs: [update]
  - {apiGroups: [networking.gke.io], resources: [lbpolicies, gcpbackendpolicies, healthcheckpolicies], verbs: [list, watch]}
  - {apiGroups: [networking.gke.io], resources: [lbpolicies/status, gcpbackendpolicies/status, healthcheckpolicies/status], verbs: [update]}
  # Live tuning.
  - {apiGroups: [customize.core.cnrm.cloud.google.com], resources: [controllerreconcilers], resourceNames: [holdfast-gateway], verbs: [get, list, watch]}
  - {apiGroups: [customize.core.cnrm.cloud.google.com], resources: [controllerreconcilers/status], resourceNames: [holdfast-gateway], verbs: [patch]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], resourceNames: [controllerreconcilers.customize.core.cnrm.cloud.google.com], verbs: [list, watch]}
namespace:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [holdfast-gateway], verbs: [get, update]}
