// Package drill runs a short drill, at the real timings of Kubernetes.
package drill
