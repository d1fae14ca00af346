# The sentinel's hold. The chart sets the users, the parameter's namespace and, for observeOnly, the action.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: holdfast-sentinel
spec:
  # A missing parameter is an error before the user is looked at, so Fail would refuse every kubelet.
  failurePolicy: Ignore
  # An API server syncs its cache of ServiceAccounts before it is ready, and never stops it. That of another
  # kind is cold after a restart, or frozen once its last binding has been removed.
  paramKind: {apiVersion: v1, kind: ServiceAccount}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes/status, pods/status]}
  matchConditions:
    - name: by-the-node-controller
      expression: request.userInfo.username in ["system:serviceaccount:kube-system:node-controller","system:kube-controller-manager"]
  variables:
    - name: parameter
      expression: params.metadata.?annotations.orValue({})
    - name: isNode
      expression: request.resource.resource == 'nodes'
    - name: node
      expression: "variables.isNode ? object.metadata.name : object.spec.?nodeName.orValue('')"
    # The new Ready condition if this write takes it from True, as a list of one or none.
    - name: marks
      expression: >-
        oldObject.status.?conditions.orValue([]).exists(c, c.type == 'Ready' && c.status == 'True')
        ? object.status.?conditions.orValue([]).filter(c, c.type == 'Ready' && c.status != 'True') : []
    # CEL has no clock, but the node controller puts its own into the condition.
    - name: now
      expression: timestamp(variables.marks[0].lastTransitionTime)
    # `true || error` is true, so an extension that does not parse cannot end a hold early.
    - name: inForce
      expression: >-
        'holdfast.dev/expires' in variables.parameter && (
        variables.now < timestamp(variables.parameter['holdfast.dev/expires']) ||
        'holdfast.dev/extend-until' in variables.parameter &&
        variables.now < timestamp(variables.parameter['holdfast.dev/extend-until']))
    - name: letGo
      expression: >-
        'holdfast.dev/let-go' in variables.parameter && (
        variables.parameter['holdfast.dev/let-go'] == '*' ||
        variables.node in variables.parameter['holdfast.dev/let-go'].split(','))
    - name: outOfService
      expression: variables.isNode && object.spec.?taints.orValue([]).exists(t, t.key == 'node.kubernetes.io/out-of-service')
  validations:
    - expression: size(variables.marks) == 0 || !variables.inForce || variables.outOfService || variables.letGo
      reason: Forbidden
      message: holdfast's sentinel holds this node, which may only be cut off from the API server
      messageExpression: >-
        "holdfast's sentinel holds node " + variables.node + ", which may only be cut off from the API server. " +
        "To let it go: kubectl annotate --overwrite node " + variables.node + " holdfast.dev/override=release. " +
        "If no sentinel pod reaches the API server, end the whole hold: kubectl -n " +
        params.metadata.namespace + " delete serviceaccount " + params.metadata.name
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: holdfast-sentinel
spec:
  policyName: holdfast-sentinel
  validationActions: [Deny]
  paramRef:
    name: holdfast-sentinel-hold
    namespace: holdfast-system
    parameterNotFoundAction: Allow
