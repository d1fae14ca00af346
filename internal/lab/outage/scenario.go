// Package outage describes outages as text, and plays them on any [Cluster]: the lab's real
// API servers, or a simulator on a fake clock. scenarios/README.md describes the language.
package outage

import "slices"

// A Scenario is a cluster, what happens to it, and what must then be observed.
type Scenario struct {
	// Name is that of its file, without the extension.
	Name string
	// Title says what happens, for a table. It may be empty.
	Title string
	// Setups are those under which it is played.
	Setups []Setup
	// Real means that it is also played on real nodes.
	Real bool
	Layout
	Sentinel SentinelSetup
	Steps    []Step
}

// SentinelSetup is what a scenario says about [Sentinel] alone.
type SentinelSetup struct {
	// Writers are the nodes on which its writers may run. Empty means any.
	Writers []int
	// MaxHold is its maximum time. Zero means 6 P, which at the default timings is its default.
	MaxHold Span
	// Limit names the accepted limit for which its checks are weaker than the others'. It may be empty.
	Limit string
}

// Layout is the cluster at the start: one Deployment behind a Service, spread evenly over the
// nodes that run workloads. Nodes are numbered from 0: the workers, then the control-plane
// nodes, then those that join.
type Layout struct {
	Workers int
	// Zones are given to the workers in turn, and are named a, b and so on. Zero means none.
	Zones        int
	ControlPlane int
	// ControlPlaneWorkloads means that the control-plane nodes have no taint, and so run pods.
	ControlPlaneWorkloads bool
	// PodsPerNode is at least 1.
	PodsPerNode int
	// Renewal is how often kubelets really renew, while their Leases say 4 R. Zero means R.
	Renewal Span
}

// Replicas is the Deployment's size at the start.
func (l Layout) Replicas() int {
	if l.ControlPlaneWorkloads {
		return (l.Workers + l.ControlPlane) * l.PodsPerNode
	}
	return l.Workers * l.PodsPerNode
}

// ZoneNames returns the names of the zones.
func (l Layout) ZoneNames() []string {
	var names []string
	for i := range l.Zones {
		names = append(names, string(rune('a'+i)))
	}
	return names
}

// A Setup is what protects the cluster.
type Setup string

// The values of Setup.
const (
	// Stock is kube-controller-manager alone.
	Stock Setup = "stock"
	// Manager is holdfast-controller-manager with a route to the nodes and their pods.
	Manager Setup = "manager"
	// NoRoute is holdfast-controller-manager without one.
	NoRoute Setup = "no-route"
	// Prober is kube-controller-manager as a dependent of the prober.
	Prober Setup = "prober"
	// Sentinel is kube-controller-manager with the sentinel installed.
	Sentinel Setup = "sentinel"
)

// Setups returns all values of [Setup].
func Setups() []Setup { return []Setup{Stock, Manager, NoRoute, Prober, Sentinel} }

// A Step is one line of a scenario. Its Verb says which other fields it uses.
type Step struct {
	// Line is its number in the file. Zero means that it was not parsed.
	Line int
	// Only has the setups under which it is played. Empty means all.
	Only []Setup
	Verb Verb
	// Nodes are in ascending order.
	Nodes     []int
	Count     int
	Span      Span
	Condition Condition
}

// AppliesTo reports whether the step is played under the setup.
func (s Step) AppliesTo(setup Setup) bool {
	return len(s.Only) == 0 || slices.Contains(s.Only, setup)
}

// Uses reports whether one of the verbs is played under the setup.
func (s Scenario) Uses(setup Setup, verbs ...Verb) bool {
	return slices.ContainsFunc(s.Steps, func(step Step) bool {
		return step.AppliesTo(setup) && slices.Contains(verbs, step.Verb)
	})
}
