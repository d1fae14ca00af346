# Workloads that patches_test.go sizes. Like most manifests, they name no namespace.
apiVersion: v1
kind: LimitRange
metadata: {name: defaults}
spec: {limits: [{type: Container, default: {memory: 512Mi}}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      nodeName: node-0
      initContainers:
        - {name: migrate, image: app, resources: {requests: {cpu: 1}}}
        - {name: log, image: app, restartPolicy: Always, resources: {requests: {cpu: 1}}}
      containers:
        - {name: proxy, image: app, resources: {requests: {cpu: 200m, memory: 300Mi}}}
        - {name: app, image: app, resources: {requests: {cpu: 4, memory: 1Gi}, limits: {cpu: 8, memory: 1Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api}
spec:
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}
    spec:
      nodeName: node-0
      containers: [{name: app, image: app, resources: {requests: {cpu: 2}, limits: {memory: 1000Mi}}}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: scaler}
spec: {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: api}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      containers: [{name: app, image: app, resources: {limits: {cpu: 4, memory: 8Gi}}}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec:
      containers: [{name: app, image: app}]
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly}
spec:
  schedule: "0 1 * * *"
  suspend: true
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          resources: {limits: {cpu: 1}}
          containers: [{name: app, image: app, resources: {requests: {cpu: 500m}}}]
