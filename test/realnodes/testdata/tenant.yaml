apiVersion: apps/v1
kind: Deployment
metadata: {name: kube-controller-manager, namespace: tenant}
spec:
  selector:
    matchLabels: {app: kube-controller-manager}
  template:
    metadata:
      labels: {app: kube-controller-manager}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: kube-controller-manager
          image: %s
          args:
            - --kubeconfig=/etc/tenant/kubeconfig
            - --root-ca-file=/etc/tenant/ca.crt
            - --node-monitor-grace-period=30s
            - --leader-elect=false
            - --secure-port=0
          volumeMounts: [{name: tenant, mountPath: /etc/tenant}]
      volumes: [{name: tenant, secret: {secretName: kube-controller-manager}}]
