# The test has no controllers, so the pod is written out.
apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}}
    spec: {containers: [{name: main, image: none}]}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata:
  name: app-1
  ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: app, uid: app, controller: true}]
spec:
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}}
    spec: {containers: [{name: main, image: none}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: app-1-a
  labels: {app: app}
  annotations: {lab.holdfast.dev/cpu: 200m, lab.holdfast.dev/memory: 500Mi}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: app-1, uid: app-1, controller: true}]
spec: {nodeName: node-0, containers: [{name: main, image: none}]}
---
apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscaler
metadata: {name: app}
spec:
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: app}
  recommenders: [{name: mine}]
