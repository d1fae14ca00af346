// Package hold decides whether a cluster is melting down, which nodes are held,
// when a hold ends or is released, and when the leases must be listed next.
//
// It does no I/O and reads no clock. The caller feeds a [Monitor] what it has
// read, calls [Monitor.Decide], acts on the [Verdict], and reads again when the
// verdict's [Schedule] says so.
//
// The cluster's state machine is in state.go. A new kind of evidence about a
// node goes in evidence.go, and a new request by an operator in overrides.go.
//
// Comments write R for the interval at which kubelets renew their leases, and G
// for the controller manager's node monitor grace period.
package hold
