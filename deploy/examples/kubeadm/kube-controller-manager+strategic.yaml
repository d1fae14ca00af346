# A kubeadm patch that puts holdfast-controller-manager in the static pod. Take the one beside it too.
# Change the image to yours. docs/controller-manager.md has the steps.
spec:
  containers:
    - name: kube-controller-manager
      image: registry.example/holdfast-controller-manager:1.37
      # The image's own user may not read the kubeconfig and the keys, which are root's alone.
      securityContext: {runAsUser: 0, runAsGroup: 0}
