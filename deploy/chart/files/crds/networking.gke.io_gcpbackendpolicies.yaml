---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  labels:
    gateway.networking.k8s.io/policy: Direct
  name: gcpbackendpolicies.networking.gke.io
spec:
  group: networking.gke.io
  names:
    categories:
    - gateway-api
    kind: GCPBackendPolicy
    listKind: GCPBackendPolicyList
    plural: gcpbackendpolicies
    singular: gcpbackendpolicy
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
    name: v1
    schema:
      openAPIV3Schema:
        description: GCPBackendPolicy says how the gateway sends traffic to one Service.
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
                  backendPreference:
                    description: BackendPreference has no effect, and the status says
                      so.
                    enum:
                    - DEFAULT
                    - PREFERRED
                    type: string
                  connectionDraining:
                    description: ConnectionDraining limits the work that a removed
                      endpoint may finish.
                    properties:
                      drainingTimeoutSec:
                        description: DrainingTimeoutSec is how long it may go on.
                          Zero ends it at once. Without it the work finishes.
                        format: int64
                        maximum: 3600
                        minimum: 0
                        type: integer
                    type: object
                  iap:
                    description: IAP asks for Google's Identity-Aware Proxy. If it
                      is enabled, the Service is not served.
                    properties:
                      clientID:
                        description: ClientID is not read.
                        type: string
                      enabled:
                        description: Enabled keeps the Service from being served.
                        type: boolean
                      oauth2ClientSecret:
                        description: OAuth2ClientSecret is not read.
                        properties:
                          name:
                            description: Name is the Secret's.
                            type: string
                        type: object
                    type: object
                  logging:
                    description: Logging turns on the access log.
                    properties:
                      enabled:
                        description: Enabled turns the log on.
                        type: boolean
                      sampleRate:
                        description: SampleRate is how many requests in a million
                          are logged, by default all.
                        format: int32
                        maximum: 1000000
                        minimum: 0
                        type: integer
                    type: object
                  maxRatePerEndpoint:
                    description: MaxRatePerEndpoint has no effect, and the status
                      says so.
                    format: int64
                    maximum: 1000000000
                    minimum: 1
                    type: integer
                  securityPolicy:
                    description: SecurityPolicy names a policy of Cloud Armor. Unless
                      it is empty, the Service is not served.
                    type: string
                  sessionAffinity:
                    description: SessionAffinity keeps a client with one endpoint.
                    properties:
                      cookieTtlSec:
                        description: |-
                          CookieTTLSec is the life of a cookie that the gateway sets. Zero, the default,
                          means until the browser closes.
                        format: int64
                        maximum: 1209600
                        minimum: 0
                        type: integer
                      type:
                        description: |-
                          Type is NONE by default. HEADER_FIELD needs the annotation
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
              ancestors:
                description: Ancestors are written by GKE's controller. The gateway
                  leaves them as they are.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 16
                type: array
              conditions:
                description: Conditions has Attached, with the reason Attached, Conflicted,
                  Invalid, NotEnforceable or TargetNotFound.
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
