---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  labels:
    gateway.networking.k8s.io/policy: Direct
  name: healthcheckpolicies.networking.gke.io
spec:
  group: networking.gke.io
  names:
    categories:
    - gateway-api
    kind: HealthCheckPolicy
    listKind: HealthCheckPolicyList
    plural: healthcheckpolicies
    singular: healthcheckpolicy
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
        description: HealthCheckPolicy says how the gateway checks the endpoints of
          one Service.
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
                description: Default describes the check. Without it, every field
                  has its default.
                properties:
                  checkIntervalSec:
                    description: CheckIntervalSec is the time from one check to the
                      next, by default 5.
                    format: int64
                    maximum: 300
                    minimum: 1
                    type: integer
                  config:
                    description: Config says what is sent, by default an HTTP request
                      for /.
                    properties:
                      grpcHealthCheck:
                        description: GRPC is for the type GRPC.
                        properties:
                          grpcServiceName:
                            description: GRPCServiceName is the service to ask about,
                              by default the whole server.
                            maxLength: 1024
                            type: string
                          port:
                            description: Port is a port of the pod.
                            format: int64
                            maximum: 65535
                            minimum: 1
                            type: integer
                          portName:
                            description: PortName is the name, or the named targetPort,
                              of one of the Service's ports.
                            maxLength: 63
                            type: string
                          portSpecification:
                            description: PortSpecification, if set, picks one of the
                              three.
                            enum:
                            - USE_FIXED_PORT
                            - USE_NAMED_PORT
                            - USE_SERVING_PORT
                            type: string
                        type: object
                      http2HealthCheck:
                        description: HTTP2 is for the type HTTP2.
                        properties:
                          host:
                            description: Host is the Host header, by default the endpoint's
                              address.
                            maxLength: 2048
                            type: string
                          port:
                            description: Port is a port of the pod.
                            format: int64
                            maximum: 65535
                            minimum: 1
                            type: integer
                          portName:
                            description: PortName is the name, or the named targetPort,
                              of one of the Service's ports.
                            maxLength: 63
                            type: string
                          portSpecification:
                            description: PortSpecification, if set, picks one of the
                              three.
                            enum:
                            - USE_FIXED_PORT
                            - USE_NAMED_PORT
                            - USE_SERVING_PORT
                            type: string
                          proxyHeader:
                            description: ProxyHeader, if it is PROXY_V1, begins the
                              check with a header of the PROXY protocol.
                            enum:
                            - NONE
                            - PROXY_V1
                            type: string
                          requestPath:
                            description: RequestPath is what the check asks for, by
                              default /.
                            maxLength: 2048
                            type: string
                          response:
                            description: Response must begin the answer to a TCP check,
                              or be in the first 1,024 bytes of an HTTP body.
                            maxLength: 1024
                            type: string
                        type: object
                      httpHealthCheck:
                        description: HTTP is for the type HTTP.
                        properties:
                          host:
                            description: Host is the Host header, by default the endpoint's
                              address.
                            maxLength: 2048
                            type: string
                          port:
                            description: Port is a port of the pod.
                            format: int64
                            maximum: 65535
                            minimum: 1
                            type: integer
                          portName:
                            description: PortName is the name, or the named targetPort,
                              of one of the Service's ports.
                            maxLength: 63
                            type: string
                          portSpecification:
                            description: PortSpecification, if set, picks one of the
                              three.
                            enum:
                            - USE_FIXED_PORT
                            - USE_NAMED_PORT
                            - USE_SERVING_PORT
                            type: string
                          proxyHeader:
                            description: ProxyHeader, if it is PROXY_V1, begins the
                              check with a header of the PROXY protocol.
                            enum:
                            - NONE
                            - PROXY_V1
                            type: string
                          requestPath:
                            description: RequestPath is what the check asks for, by
                              default /.
                            maxLength: 2048
                            type: string
                          response:
                            description: Response must begin the answer to a TCP check,
                              or be in the first 1,024 bytes of an HTTP body.
                            maxLength: 1024
                            type: string
                        type: object
                      httpsHealthCheck:
                        description: HTTPS is for the type HTTPS.
                        properties:
                          host:
                            description: Host is the Host header, by default the endpoint's
                              address.
                            maxLength: 2048
                            type: string
                          port:
                            description: Port is a port of the pod.
                            format: int64
                            maximum: 65535
                            minimum: 1
                            type: integer
                          portName:
                            description: PortName is the name, or the named targetPort,
                              of one of the Service's ports.
                            maxLength: 63
                            type: string
                          portSpecification:
                            description: PortSpecification, if set, picks one of the
                              three.
                            enum:
                            - USE_FIXED_PORT
                            - USE_NAMED_PORT
                            - USE_SERVING_PORT
                            type: string
                          proxyHeader:
                            description: ProxyHeader, if it is PROXY_V1, begins the
                              check with a header of the PROXY protocol.
                            enum:
                            - NONE
                            - PROXY_V1
                            type: string
                          requestPath:
                            description: RequestPath is what the check asks for, by
                              default /.
                            maxLength: 2048
                            type: string
                          response:
                            description: Response must begin the answer to a TCP check,
                              or be in the first 1,024 bytes of an HTTP body.
                            maxLength: 1024
                            type: string
                        type: object
                      tcpHealthCheck:
                        description: TCP is for the type TCP.
                        properties:
                          port:
                            description: Port is a port of the pod.
                            format: int64
                            maximum: 65535
                            minimum: 1
                            type: integer
                          portName:
                            description: PortName is the name, or the named targetPort,
                              of one of the Service's ports.
                            maxLength: 63
                            type: string
                          portSpecification:
                            description: PortSpecification, if set, picks one of the
                              three.
                            enum:
                            - USE_FIXED_PORT
                            - USE_NAMED_PORT
                            - USE_SERVING_PORT
                            type: string
                          proxyHeader:
                            description: ProxyHeader, if it is PROXY_V1, begins the
                              check with a header of the PROXY protocol.
                            enum:
                            - NONE
                            - PROXY_V1
                            type: string
                          request:
                            description: Request is sent on it.
                            maxLength: 1024
                            type: string
                          response:
                            description: Response must begin the answer to a TCP check,
                              or be in the first 1,024 bytes of an HTTP body.
                            maxLength: 1024
                            type: string
                        type: object
                      type:
                        description: Type is the protocol.
                        enum:
                        - TCP
                        - HTTP
                        - HTTPS
                        - HTTP2
                        - GRPC
                        type: string
                    type: object
                  healthyThreshold:
                    description: HealthyThreshold is how many passes in a row bring
                      an endpoint back, by default 2.
                    format: int64
                    maximum: 10
                    minimum: 1
                    type: integer
                  logConfig:
                    description: LogConfig has no effect, and the status says so.
                      Changes of health are always logged.
                    properties:
                      enabled:
                        description: Enabled has no effect.
                        type: boolean
                    type: object
                  timeoutSec:
                    description: TimeoutSec is how long a check may take, by default
                      the smaller of 5 and the interval.
                    format: int64
                    maximum: 300
                    minimum: 1
                    type: integer
                  unhealthyThreshold:
                    description: UnhealthyThreshold is how many failures in a row
                      take an endpoint out, by default 2.
                    format: int64
                    maximum: 10
                    minimum: 1
                    type: integer
                type: object
              targetRef:
                description: TargetRef is the Service whose endpoints are checked.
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
