apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscaler
metadata: {name: web}
spec:
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  recommenders: [{name: holdfast}]
---
# It has no endpoint until the test gives it a selector.
apiVersion: v1
kind: Service
metadata: {name: database}
spec:
  selector: {app: none}
  ports: [{port: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: crashing}
spec:
  selector:
    matchLabels: {needs: database}
  template:
    metadata:
      labels: {needs: database}
    spec:
      containers: [{name: main, image: holdfast.invalid/web, imagePullPolicy: Never, args: [crash]}]
