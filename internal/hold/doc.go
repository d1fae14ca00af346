// Package hold decides from node leases whether a cluster is melting down,
// when a hold may end, and when the leases must be read next.
//
// It does no I/O and reads no clock. The caller feeds a [Monitor] what it has
// read, calls [Monitor.Decide], acts on the [Verdict], and reads again when the
// verdict's [Schedule] says so.
//
// Comments write R for the interval at which kubelets renew their leases, and G
// for the controller manager's node monitor grace period.
package hold
