package fleet

// SetUnrouted takes away the control plane's route to the nodes and their pods, or gives it
// back. Their kubelets still reach the API server, and [Fleet.Heal] changes nothing about it.
func (f *Fleet) SetUnrouted(unrouted bool, names ...string) error {
	return f.each(names, func(m *machine) error { return m.stack.set(&m.stack.unrouted, unrouted) })
}
