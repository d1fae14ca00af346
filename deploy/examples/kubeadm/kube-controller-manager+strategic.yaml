# A kubeadm patch that puts holdfast-controller-manager in the static pod. Use it with the +json patch.
# Change the image to yours. docs/controller-manager.md has the steps.
spec:
  containers:
    - name: kube-controller-manager
      image: registry.example/holdfast-controller-manager:1.37
      # The image's own user cannot read the kubeconfig and the keys: only root can.
      securityContext: {runAsUser: 0, runAsGroup: 0}
