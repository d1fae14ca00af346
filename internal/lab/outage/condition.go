package outage

import "slices"

// A Condition is true if any of its comparisons is.
type Condition []Comparison

// A Comparison compares a count with a number.
type Comparison struct {
	Quantity Quantity
	// Nodes limits the count to these nodes and their pods. Empty means no limit.
	Nodes    []int
	Operator Operator
	Value    int
}

// An Operator is the relation in a [Comparison].
type Operator string

// The values of Operator.
const (
	Equal   Operator = "="
	AtMost  Operator = "<="
	AtLeast Operator = ">="
)

func (c Comparison) accepts(count int) bool {
	return count == c.Value || c.Operator == AtMost && count < c.Value || c.Operator == AtLeast && count > c.Value
}

// A Quantity is something that can be counted in an [Observation].
type Quantity string

// The values of Quantity.
const (
	Working            Quantity = "working"
	Dead               Quantity = "dead"
	Lost               Quantity = "lost"
	Unready            Quantity = "unready"
	New                Quantity = "new"
	Updated            Quantity = "updated"
	Outdated           Quantity = "outdated"
	Terminating        Quantity = "terminating"
	Marked             Quantity = "marked"
	Tainted            Quantity = "tainted"
	Leftovers          Quantity = "leftovers"
	Unsigned           Quantity = "unsigned"
	Holding            Quantity = "holding"
	Late               Quantity = "late"
	ManagerRunning     Quantity = "controller-manager"
	MachineControllers Quantity = "machine-controllers"
	Lowered            Quantity = "lowered"
	Paused             Quantity = "paused"
)

// A counter defines a [Quantity] as the sum of the parts that it has.
type counter struct {
	pod     func(Pod, podHistory) bool
	node    func(Node) bool
	cluster func(Observation) int
}

// podHistory is what earlier observations have shown of a pod.
type podHistory struct {
	original    bool
	wasEndpoint bool
}

var counters = map[Quantity]counter{
	Working:     {pod: func(p Pod, _ podHistory) bool { return p.Endpoint && p.Serves }},
	Dead:        {pod: func(p Pod, _ podHistory) bool { return p.Endpoint && !p.Serves }},
	Lost:        {pod: func(p Pod, h podHistory) bool { return !p.Endpoint && p.Serves && h.wasEndpoint }},
	Unready:     {pod: func(p Pod, h podHistory) bool { return !p.Endpoint && p.Serves && h.wasEndpoint && !p.Terminating }},
	New:         {pod: func(p Pod, h podHistory) bool { return p.Endpoint && p.Serves && !h.original }},
	Updated:     {pod: func(p Pod, _ podHistory) bool { return p.Endpoint && p.Serves && !p.Outdated }},
	Outdated:    {pod: func(p Pod, _ podHistory) bool { return p.Outdated && !p.Terminating }},
	Terminating: {pod: func(p Pod, _ podHistory) bool { return p.Terminating }},
	Marked:      {node: func(n Node) bool { return n.Marked }},
	Tainted:     {node: func(n Node) bool { return n.HeldTaint }},
	Leftovers: {
		pod:     func(p Pod, _ podHistory) bool { return p.Removed },
		node:    func(n Node) bool { return n.HeldTaint || n.HeldCondition },
		cluster: func(o Observation) int { return o.Lowered + oneIf(o.Paused) + oneIf(o.Holding) },
	},
	Unsigned:           {cluster: func(o Observation) int { return o.Unsigned }},
	Holding:            {cluster: func(o Observation) int { return oneIf(o.Holding) }},
	Late:               {cluster: func(o Observation) int { return o.Late }},
	ManagerRunning:     {cluster: func(o Observation) int { return oneIf(o.ManagerRunning) }},
	MachineControllers: {cluster: func(o Observation) int { return o.MachineControllers }},
	Lowered:            {cluster: func(o Observation) int { return o.Lowered }},
	Paused:             {cluster: func(o Observation) int { return oneIf(o.Paused) }},
}

func oneIf(b bool) int {
	if b {
		return 1
	}
	return 0
}

func (c counter) count(o Observation, history map[string]podHistory, nodes []int) int {
	selected := func(node int) bool {
		_, found := slices.BinarySearch(nodes, node)
		return found || len(nodes) == 0
	}
	count := 0
	if c.pod != nil {
		for _, pod := range o.Pods {
			count += oneIf(selected(pod.Node) && c.pod(pod, history[pod.ID]))
		}
	}
	if c.node != nil {
		for number, node := range o.Nodes {
			count += oneIf(selected(number) && c.node(node))
		}
	}
	if c.cluster != nil {
		count += c.cluster(o)
	}
	return count
}
