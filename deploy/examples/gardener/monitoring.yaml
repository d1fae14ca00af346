# Makes a seed's aggregate Prometheus, the only one that sends alerts, scrape the prober
# and the weeder. Gardener declares their metrics port, but does not scrape it.
apiVersion: v1
kind: Service
metadata:
  name: holdfast-prober
  namespace: garden
  labels: {app: holdfast}
spec:
  clusterIP: None
  selector: {app: dependency-watchdog-prober}
  ports: [{name: metrics, port: 9643, targetPort: metrics}]
---
apiVersion: v1
kind: Service
metadata:
  name: holdfast-weeder
  namespace: garden
  labels: {app: holdfast}
spec:
  clusterIP: None
  selector: {app: dependency-watchdog-weeder}
  ports: [{name: metrics, port: 9643, targetPort: metrics}]
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: aggregate-holdfast
  namespace: garden
  labels: {prometheus: aggregate}
spec:
  selector:
    matchLabels: {app: holdfast}
  endpoints:
    - port: metrics
      interval: 30s
      metricRelabelings:
        - {action: keep, sourceLabels: [__name__], regex: holdfast_.+}
---
# The namespace denies all traffic, so a scrape must be allowed at both ends.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: ingress-to-holdfast-from-prometheus
  namespace: garden
spec:
  policyTypes: [Ingress]
  podSelector:
    matchExpressions:
      - {key: app, operator: In, values: [dependency-watchdog-prober, dependency-watchdog-weeder]}
  ingress:
    - ports: [{protocol: TCP, port: 9643}]
      from:
        - podSelector:
            matchLabels: {networking.resources.gardener.cloud/to-all-seed-scrape-targets: allowed}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: egress-from-prometheus-to-holdfast
  namespace: garden
spec:
  policyTypes: [Egress]
  podSelector:
    matchLabels: {networking.resources.gardener.cloud/to-all-seed-scrape-targets: allowed}
  egress:
    - ports: [{protocol: TCP, port: 9643}]
      to:
        - podSelector:
            matchExpressions:
              - {key: app, operator: In, values: [dependency-watchdog-prober, dependency-watchdog-weeder]}
