# One object of each kind whose status the gateway writes in the test.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: main}
spec:
  gatewayClassName: holdfast
  listeners: [{name: http, protocol: HTTP, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: web}
spec:
  parentRefs: [{name: main}]
  rules:
    - backendRefs: [{name: web, port: 8000}]
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  type: LoadBalancer
  loadBalancerClass: holdfast.dev/gateway
  ports: [{port: 8000}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: web, labels: {kubernetes.io/service-name: web}}
addressType: IPv4
ports: [{name: "", port: 8080}]
endpoints: [{addresses: [10.128.201.1]}]
---
apiVersion: networking.gke.io/v1alpha1
kind: LBPolicy
metadata: {name: web}
spec:
  targetRef: {group: "", kind: Service, name: web}
  default: {timeoutSec: 10}
