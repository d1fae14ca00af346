// Package tuning tests ControllerReconciler against the shipped binaries.
package tuning
