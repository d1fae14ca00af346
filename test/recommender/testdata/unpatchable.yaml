# What patches_test.go must not patch: a container that a webhook has added, an operator's workload, and a VPA's.
apiVersion: v1
kind: Pod
metadata: {name: nightly-29456789-x2k4q}
spec:
  containers: [{name: app, image: app}, {name: added, image: app}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: owned
  ownerReferences: [{apiVersion: example.com/v1, kind: Database, name: owned, uid: "1", controller: true}]
spec:
  replicas: 0
  selector: {matchLabels: {app: owned}}
  template:
    metadata: {labels: {app: owned}}
    spec:
      containers: [{name: app, image: app}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: vertical}
spec:
  replicas: 0
  selector: {matchLabels: {app: vertical}}
  template:
    metadata: {labels: {app: vertical}}
    spec:
      containers: [{name: app, image: app}]
---
apiVersion: v1
kind: Pod
metadata: {name: vertical-0, annotations: {vpaUpdates: Pod resources updated}}
spec:
  containers: [{name: app, image: app, resources: {requests: {cpu: 3}}}]
