package rightsize

import (
	"slices"
	"strings"
)

// A note flags a row. Notes are shown in this order.
type note int

const (
	oomKilled note = iota
	underSized
	noRequest
	shortHistory
	autoscaled
	guaranteed
	podLevel
	limitRange
	initContainer
	noPatch
	notFound
)

var notes = [...]struct{ name, meaning string }{
	oomKilled:     {"oom-killed", "It was killed for want of memory, so its memory is not lowered."},
	underSized:    {"under-sized", "Its usage calls for more than it requests."},
	noRequest:     {"no-request", "It lacks a request for CPU or memory."},
	shortHistory:  {"short-history", "It has under 2 days of usage, or under 30 samples. That is too little to lower a request."},
	autoscaled:    {"hpa", "An HPA scales it by usage as a share of a request. That request stays, or the HPA would scale differently."},
	guaranteed:    {"guaranteed", "Its pods stay Guaranteed, so each request is also the limit. CPU does not fall below a core, and memory falls only if kube-state-metrics shows no kill."},
	podLevel:      {"pod-level", "The pod's own resources are what is reserved. They have a row of their own."},
	limitRange:    {"limit-range", "A LimitRange does not allow what its usage calls for."},
	initContainer: {"init", "It is an init container, which runs too briefly to be sized by samples."},
	noPatch:       {"no-patch", "No patch can set this. Change it where it comes from, such as an operator, a webhook or a VPA."},
	notFound:      {"not-found", "It has usage, but its present requests were not found. It may have been deleted."},
}

func (r *row) note(n note, applies bool) {
	if i, found := slices.BinarySearch(r.notes, n); applies && !found {
		r.notes = slices.Insert(r.notes, i, n)
	}
}

func (r row) noteNames(separator string) string {
	var names []string
	for _, n := range r.notes {
		names = append(names, notes[n].name)
	}
	return strings.Join(names, separator)
}
