apiVersion: v1
kind: Service
metadata:
  name: api-servers
spec:
  type: LoadBalancer
  loadBalancerClass: holdfast.dev/gateway
  ports: [{port: %d}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: api-servers-%[2]s
  labels: {kubernetes.io/service-name: api-servers}
addressType: IPv4
ports: [{name: "", port: %[2]s}]
endpoints: [{addresses: [%[3]s]}]
