---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: lbpolicies.networking.gke.io
spec:
  group: networking.gke.io
  names:
    categories:
    - gateway-api
    kind: LBPolicy
    listKind: LBPolicyList
    plural: lbpolicies
    singular: lbpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.targetRef.name
      name: Target
      type: string
    - jsonPath: .status.conditions[?(@.type=="Attached")].reason
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: LBPolicy says how the gateway treats the endpoints of one Service.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: Spec is what the policy asks for.
            properties:
              default:
                description: Default has the settings. What it leaves out stays as
                  without a policy.
                properties:
                  connectionDrainingTimeoutSec:
                    description: |-
                      ConnectionDrainingTimeoutSec is how long a removed endpoint may go on with the
                      work that it has. Zero ends that work at once. Without it the work finishes.
                    format: int64
                    maximum: 3600
                    minimum: 0
                    type: integer
                  healthCheck:
                    description: HealthCheck turns on active checks of each endpoint.
                    properties:
                      checkIntervalSec:
                        description: CheckIntervalSec is the time from one check to
                          the next, by default 5.
                        format: int64
                        maximum: 300
                        minimum: 1
                        type: integer
                      healthyThreshold:
                        description: HealthyThreshold is how many passes in a row
                          bring an endpoint back, by default 2.
                        format: int64
                        maximum: 10
                        minimum: 1
                        type: integer
                      port:
                        description: Port is where the check goes, by default the
                          port that gets the traffic.
                        format: int64
                        maximum: 65535
                        minimum: 1
                        type: integer
                      requestPath:
                        description: RequestPath is what the check asks for, by default
                          /.
                        maxLength: 1024
                        pattern: ^/[^\s#]*$
                        type: string
                      timeoutSec:
                        description: TimeoutSec is how long a check may take, by default
                          the smaller of 5 and the interval.
                        format: int64
                        maximum: 300
                        minimum: 1
                        type: integer
                      type:
                        description: Type is the protocol, by default HTTP.
                        enum:
                        - HTTP
                        - HTTPS
                        - HTTP2
                        type: string
                      unhealthyThreshold:
                        description: UnhealthyThreshold is how many failures in a
                          row take an endpoint out, by default 2.
                        format: int64
                        maximum: 10
                        minimum: 1
                        type: integer
                    type: object
                    x-kubernetes-validations:
                    - message: timeoutSec must not exceed checkIntervalSec, which
                        is 5 by default
                      rule: '!has(self.timeoutSec) || self.timeoutSec <= (has(self.checkIntervalSec)
                        ? self.checkIntervalSec : 5)'
                  logging:
                    description: Logging turns on the access log.
                    properties:
                      disable:
                        description: Disable turns the log off.
                        type: boolean
                      sampleRate:
                        description: SampleRate is how many requests in a million
                          are logged, by default all.
                        format: int32
                        maximum: 1000000
                        minimum: 0
                        type: integer
                    type: object
                    x-kubernetes-validations:
                    - message: sampleRate must not be set while logging is disabled
                      rule: '!has(self.sampleRate) || !has(self.disable) || !self.disable'
                  sessionAffinity:
                    description: SessionAffinity keeps a client with one endpoint.
                    properties:
                      affinityCookieTtlSec:
                        description: |-
                          AffinityCookieTTLSec is the life of a cookie that the gateway sets. Zero, the
                          default, means until the browser closes.
                        format: int64
                        maximum: 86400
                        minimum: 0
                        type: integer
                      affinityType:
                        description: |-
                          AffinityType is NONE by default. HEADER_FIELD needs the annotation
                          holdfast.dev/affinity-header, and HTTP_COOKIE holdfast.dev/affinity-cookie.
                        enum:
                        - CLIENT_IP
                        - CLIENT_IP_PORT_PROTO
                        - CLIENT_IP_PROTO
                        - GENERATED_COOKIE
                        - HEADER_FIELD
                        - HTTP_COOKIE
                        - NONE
                        type: string
                    type: object
                  timeoutSec:
                    description: |-
                      TimeoutSec limits a whole HTTP response, and the idle time of a WebSocket or
                      a TCP stream. Without it there is no limit.
                    format: int64
                    maximum: 2147483647
                    minimum: 1
                    type: integer
                type: object
              targetRef:
                description: TargetRef is the Service that the settings are for.
                properties:
                  group:
                    description: Group is empty for a Service.
                    maxLength: 253
                    type: string
                  kind:
                    description: Kind is Service. A policy for any other kind is reported
                      as Invalid.
                    maxLength: 63
                    minLength: 1
                    type: string
                  name:
                    description: Name is the target's name.
                    maxLength: 253
                    minLength: 1
                    type: string
                  namespace:
                    description: |-
                      Namespace is the target's, by default the policy's own. Wherever the target
                      is, the policy affects only routes in the policy's namespace.
                    maxLength: 63
                    minLength: 1
                    type: string
                required:
                - group
                - kind
                - name
                type: object
            required:
            - targetRef
            type: object
          status:
            description: Status says whether the policy is in effect.
            properties:
              conditions:
                description: Conditions has Attached, with the reason Attached, Conflicted,
                  Invalid or TargetNotFound.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
