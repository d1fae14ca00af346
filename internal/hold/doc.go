// Package hold decides which silent nodes are held, and when a hold begins and ends.
// It does no I/O and reads no clock. It has three layers.
//
// A [Monitor] goes by the share of late nodes, and needs only leases and nodes. The
// caller feeds it what it has read, calls [Monitor.Decide], acts on the [Verdict], and
// reads again when the verdict's [Schedule] says so. Its state machine is in state.go.
//
// An [Evaluator] is for a caller that can also probe the nodes. It gives each late
// node a verdict, and asks its own Monitor about those without evidence. evidence.go
// says what probes prove, probes.go which to make, and decide.go what follows.
//
// A [Failover] is for a caller to whom the nodes report on each other. It finds a dead
// node within seconds.
//
// Comments write R for the interval at which kubelets renew their leases, and G
// for the controller manager's node monitor grace period.
package hold
