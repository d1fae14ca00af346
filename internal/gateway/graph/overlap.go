package graph

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// markOverlaps finds the listeners of one Gateway for which a client may reuse a connection to another.
func markOverlaps(listeners []*listener) {
	byPort := map[uint16][]*listener{}
	for _, l := range listeners {
		if l.overlap = nil; l.endsTLS() && l.conflict == nil && l.displaced == nil {
			byPort[l.Port] = append(byPort[l.Port], l)
		}
	}
	for _, listeners := range byPort {
		if len(listeners) == 1 {
			continue
		}
		certificates := newProblem(gatewayv1.ListenerReasonOverlappingCertificates, "Another listener on this port has a certificate for some of the same names")
		for _, l := range overlapping(listeners, certifiedNames) {
			l.overlap = certificates
		}
		hostnames := newProblem(gatewayv1.ListenerReasonOverlappingHostnames, "Another listener on this port takes some of the same hostnames")
		if !slices.ContainsFunc(listeners, func(l *listener) bool { return l.Hostname == "" }) {
			listeners = overlapping(listeners, func(l *listener) []string { return []string{l.Hostname} })
		}
		for _, l := range listeners {
			l.overlap = cmp.Or(l.overlap, hostnames)
		}
	}
}

func certifiedNames(l *listener) (names []string) {
	for _, certificate := range l.Certificates {
		if certificate.Leaf != nil {
			names = append(names, certificate.Leaf.DNSNames...)
		}
	}
	return names
}

// overlapping returns the listeners that have a name in common with another.
func overlapping(listeners []*listener, namesOf func(*listener) []string) (found []*listener) {
	type name struct {
		listeners sets.Set[*listener]
		overlaps  bool
	}
	index := nameIndex[*name]{}
	for _, l := range listeners {
		for _, pattern := range namesOf(l) {
			key := indexKey(strings.ToLower(pattern))
			if index[key] == nil {
				index[key] = &name{listeners: sets.New[*listener]()}
			}
			index[key].overlaps = len(index[key].listeners.Insert(l)) > 1
		}
	}
	for wide, narrow := range index.overlaps() {
		if !wide.listeners.Equal(narrow.listeners) {
			wide.overlaps, narrow.overlaps = true, true
		}
	}
	for _, n := range index {
		if n.overlaps {
			found = append(found, n.listeners.UnsortedList()...)
		}
	}
	return found
}
