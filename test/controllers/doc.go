// Package controllers tests that holdfast-controller-manager is still all of
// kube-controller-manager: each controller has its effect, each option arrives,
// and it serves and stands for election as the stock one does.
//
// Every test goes through the shipped binary, run as kubeadm runs it, under the
// stock RBAC. The hold has its own tests, in the parent directory.
package controllers
