// Package realnodes tests on real kubelets: the lab's own faults, and holdfast as a user
// installs it. The tests named TestReal need root, and .ci/install-programs.
package realnodes
