---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: recommendercheckpoints.holdfast.dev
spec:
  group: holdfast.dev
  names:
    kind: RecommenderCheckpoint
    listKind: RecommenderCheckpointList
    plural: recommendercheckpoints
    singular: recommendercheckpoint
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.vpa
      name: VPA
      type: string
    - jsonPath: .spec.container
      name: Container
      type: string
    - jsonPath: .metadata.labels.holdfast\.dev/recommender
      name: Recommender
      type: string
    - jsonPath: .spec.lastSample
      name: Last sample
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          RecommenderCheckpoint is what one recommender has learned about one container of a
          VerticalPodAutoscaler, which owns it. Only holdfast writes it.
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
            description: RecommenderCheckpointSpec is the content of a checkpoint.
            properties:
              absentSince:
                description: AbsentSince is set while the workload's pods have no
                  such container.
                format: date-time
                type: string
              container:
                description: Container names the container.
                type: string
              firstSample:
                description: FirstSample is when the history begins.
                format: date-time
                type: string
              keepUntil:
                description: |-
                  KeepUntil is set if the VPA had figures that this model could not account for.
                  They are not lowered before the model has a sample of that time, and a day of history.
                format: date-time
                type: string
              lastKill:
                description: LastKill is the time of the newest OOM kill that the
                  model has counted.
                format: date-time
                type: string
              lastSample:
                description: LastSample is the time of the newest sample that the
                  model has counted.
                format: date-time
                type: string
              model:
                description: Model is the state of the sizing model, in base64.
                type: string
              target:
                description: Target is the workload that was measured, as Kind/name
                  or Kind.group/name.
                type: string
              version:
                description: |-
                  Version is that of the other fields. A recommender that does not know it leaves
                  the checkpoint alone.
                format: int32
                type: integer
              vpa:
                description: VPA names the VerticalPodAutoscaler.
                type: string
            required:
            - container
            - version
            - vpa
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
