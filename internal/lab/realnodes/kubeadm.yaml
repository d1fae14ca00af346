apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: {{.Server.Addr}}, bindPort: {{.Server.Port}}}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: {{.Version}}
imageRepository: {{.Repository}}
encryptionAlgorithm: ECDSA-P256
networking: {serviceSubnet: {{.Services}}}
etcd: {external: {endpoints: ["{{.Etcd}}"]}}
apiServer: {certSANs: [localhost, 127.0.0.1]}
controllerManager:
  extraArgs:
    {{- range .ManagerFlags}}
    - {name: {{printf "%q" .Name}}, value: {{printf "%q" .Value}}}
    {{- end}}
