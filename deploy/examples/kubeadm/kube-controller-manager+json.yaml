# A kubeadm patch that goes with kube-controller-manager+strategic.yaml. It needs no change.
#
# An upgrade renews controller-manager.conf and restarts the pod only if the manifest changes, and the
# cluster's version is only in the image that the other patch replaces. So this keeps that image's name
# in an annotation. kubeadm applies patches in the order of their file names, and this one must be first.
- {op: add, path: /metadata/annotations, value: {}}
- {op: copy, from: /spec/containers/0/image, path: /metadata/annotations/holdfast.dev~1replaced-image}
