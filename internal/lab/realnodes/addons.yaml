# The pods mount their tokens themselves, since the lab's own API servers lack the plugin that would.
{{- define "token"}}
        - name: token
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt}
{{- end}}
apiVersion: v1
kind: ServiceAccount
metadata: {name: kube-proxy, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "lab:kube-proxy"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:node-proxier"}
subjects: [{kind: ServiceAccount, name: kube-proxy, namespace: kube-system}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: kube-proxy, namespace: kube-system}
data:
  config: |
    apiVersion: kubeproxy.config.k8s.io/v1alpha1
    kind: KubeProxyConfiguration
    clientConnection: {kubeconfig: /etc/kube-proxy/kubeconfig}
    clusterCIDR: {{.PodRange}}
    mode: nftables
    # These leave the real machine's settings alone.
    oomScoreAdj: 0
    conntrack: {maxPerCore: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
  kubeconfig: |
    apiVersion: v1
    kind: Config
    current-context: lab
    contexts: [{name: lab, context: {cluster: lab, user: lab}}]
    users: [{name: lab, user: {tokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token}}]
    clusters:
      - name: lab
        cluster:
          server: https://{{.ProxyServer}}
          tls-server-name: localhost
          certificate-authority: /var/run/secrets/kubernetes.io/serviceaccount/ca.crt
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: kube-proxy, namespace: kube-system}
spec:
  selector:
    matchLabels: {k8s-app: kube-proxy}
  template:
    metadata:
      labels: {k8s-app: kube-proxy}
    spec:
      serviceAccountName: kube-proxy
      priorityClassName: system-node-critical
      hostNetwork: true
      tolerations: [{operator: Exists}]
      containers:
        - name: kube-proxy
          image: {{.ProxyImage}}
          args: [--config=/etc/kube-proxy/config]
          securityContext: {capabilities: {add: [NET_ADMIN]}}
          startupProbe: {httpGet: {path: /healthz, port: 10256}, periodSeconds: 1, failureThreshold: 600}
          volumeMounts:
            - {name: config, mountPath: /etc/kube-proxy}
            - {name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount}
      volumes:
        - {name: config, configMap: {name: kube-proxy}}
        {{- template "token"}}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: coredns, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "lab:coredns"}
rules:
  - {apiGroups: [""], resources: [endpoints, namespaces, pods, services], verbs: [list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "lab:coredns"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "lab:coredns"}
subjects: [{kind: ServiceAccount, name: coredns, namespace: kube-system}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: coredns, namespace: kube-system}
data:
  # It forwards nothing: there is no other server to ask.
  Corefile: |
    .:53 {
      errors
      ready
      kubernetes cluster.local in-addr.arpa {
        ttl 30
      }
      cache 30
    }
---
apiVersion: v1
kind: Service
metadata: {name: kube-dns, namespace: kube-system}
spec:
  clusterIP: {{.DNS}}
  selector: {k8s-app: kube-dns}
  ports: [{name: udp, port: 53, protocol: UDP}, {name: tcp, port: 53, protocol: TCP}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: coredns, namespace: kube-system}
spec:
  replicas: 2
  selector:
    matchLabels: {k8s-app: kube-dns}
  template:
    metadata:
      labels: {k8s-app: kube-dns}
    spec:
      serviceAccountName: coredns
      priorityClassName: system-cluster-critical
      dnsPolicy: Default
      containers:
        - name: coredns
          image: {{.DNSImage}}
          args: [-conf, /etc/coredns/Corefile]
          ports: [{containerPort: 53, protocol: UDP}, {containerPort: 53, protocol: TCP}]
          readinessProbe: {httpGet: {path: /ready, port: 8181}, periodSeconds: 2, timeoutSeconds: 5}
          volumeMounts:
            - {name: config, mountPath: /etc/coredns}
            - {name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount}
      volumes:
        - {name: config, configMap: {name: coredns}}
        {{- template "token"}}
