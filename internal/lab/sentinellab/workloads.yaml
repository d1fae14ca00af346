# What decides where the chart's pods run, and what they find of each other.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: {{ .Agent }}, namespace: {{ .Namespace }}}
spec:
  selector:
    matchLabels: {app: {{ .Agent }}}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 25%}
  template:
    metadata:
      labels: {app: {{ .Agent }}}
    spec:
      serviceAccountName: {{ .Agent }}
      tolerations:
        - {operator: Exists}
      containers:
        - name: sentinel-agent
          image: holdfast.invalid/{{ .Agent }}
          ports: [{name: agent, containerPort: 9645}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Writer }}, namespace: {{ .Namespace }}}
spec:
  replicas: {{ .Replicas }}
  selector:
    matchLabels: {app: {{ .Writer }}}
  template:
    metadata:
      labels: {app: {{ .Writer }}}
    spec:
      serviceAccountName: {{ .Writer }}
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: {{ .Toleration }}}
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: {{ .Toleration }}}
      {{- with .WriterNodes }}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: kubernetes.io/hostname, operator: In, values: [{{ range . }}{{ . }}, {{ end }}]}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: {app: {{ .Writer }}}
          matchLabelKeys: [pod-template-hash]
          nodeTaintsPolicy: Honor
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: {{ .Writer }}}
          matchLabelKeys: [pod-template-hash]
          nodeTaintsPolicy: Honor
      containers:
        - name: sentinel
          image: holdfast.invalid/{{ .Writer }}
          ports: [{name: writer, containerPort: 9646}]
