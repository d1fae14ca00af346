# The dependents of values.yaml that are not Deployments.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: workerpools.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: WorkerPool, plural: workerpools}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
      subresources: {scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: repairpolicies.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: RepairPolicy, plural: repairpolicies}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
---
apiVersion: example.com/v1
kind: WorkerPool
metadata: {namespace: blue, name: blue-workers}
spec: {replicas: 3}
status: {replicas: 0}
---
apiVersion: example.com/v1
kind: RepairPolicy
metadata: {namespace: blue, name: repairs, labels: {tenant: blue}}
