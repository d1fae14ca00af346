package outage

// An Observation is a cluster at one moment.
type Observation struct {
	// Pods are the Deployment's, and any other ready endpoint of the Service.
	Pods []Pod
	// Nodes are indexed by their numbers. One that has not joined yet may be left off the end.
	Nodes []Node
	// Unsigned is the number of kubelets that wait for a certificate.
	Unsigned int
	// Holding means that holdfast reports a hold.
	Holding bool
	// Late is the number of late nodes that holdfast reports.
	Late int

	// ManagerRunning means that a controller manager's process runs.
	ManagerRunning bool
	// MachineControllers is the number of the prober's other dependents that run, of two.
	MachineControllers int
	// Lowered is the number of dependents that are scaled down, or have a hold's annotations.
	Lowered int
	// Paused means that the tenant's Cluster API Cluster is paused.
	Paused bool
}

// Pod is a pod in an [Observation].
type Pod struct {
	// ID tells it from every other pod, past or present.
	ID string
	// Node is the number of its node, or -1 if it has none.
	Node int
	// Endpoint means that it is a ready endpoint of the Service.
	Endpoint bool
	// Serves means that it answers a client's request.
	Serves      bool
	Terminating bool
	// Outdated means that the Deployment's template has changed since it was made.
	Outdated bool
	// Removed means that a hold, or a fast failover, has set it not ready.
	Removed bool
}

// Node is a node in an [Observation].
type Node struct {
	// Marked means that its Ready condition is Unknown.
	Marked bool
	// HeldTaint means that it has the hold's taint.
	HeldTaint bool
	// HeldCondition means that it has the hold's condition, with any status.
	HeldCondition bool
}
