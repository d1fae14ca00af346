---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: controllerreconcilers.customize.core.cnrm.cloud.google.com
spec:
  group: customize.core.cnrm.cloud.google.com
  names:
    kind: ControllerReconciler
    listKind: ControllerReconcilerList
    plural: controllerreconcilers
    singular: controllerreconciler
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .spec.rateLimit.qps
      name: QPS
      type: number
    - jsonPath: .spec.rateLimit.burst
      name: Burst
      type: integer
    - jsonPath: .spec.pprof.support
      name: Pprof
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          ControllerReconciler tunes every replica of the running part that it is named
          after: holdfast-prober, holdfast-weeder, holdfast-gateway, holdfast-recommender
          or holdfast-controller-manager. A bad value is reported in the status.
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
            description: Spec has the settings. What it leaves out stays as the part's
              flags say.
            nullable: true
            properties:
              pprof:
                description: Pprof serves profiles on the loopback address of each
                  replica.
                properties:
                  port:
                    description: Port is from 1 to 65535, and 6060 if omitted.
                    format: int64
                    type: integer
                  support:
                    description: Support is "all" to open the endpoint. It is "none"
                      if omitted.
                    type: string
                type: object
                x-kubernetes-map-type: atomic
              rateLimit:
                description: RateLimit takes the place of --kube-api-qps and --kube-api-burst.
                properties:
                  burst:
                    description: |-
                      Burst is how many requests the bucket holds. It must be at least 1, and is
                      30 if omitted.
                    format: int64
                    type: integer
                  qps:
                    description: |-
                      QPS is how many requests a second the bucket gains. It is at least 0.01, and
                      20 if omitted.
                    type: number
                type: object
                x-kubernetes-map-type: atomic
            type: object
          status:
            description: Status says whether the settings are in effect.
            properties:
              errors:
                description: |-
                  Errors name each bad value, and each replica that cannot apply a good one.
                  In both cases the last good setting stays.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              healthy:
                description: Healthy is true if there are no errors.
                type: boolean
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  is about.
                format: int64
                type: integer
              phase:
                description: Phase is Applied or Failed.
                type: string
            required:
            - healthy
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
