package graph

import (
	"slices"
	"strings"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// intersect returns the hostnames that both a listener and a route take. An empty
// list means all of the listener's, so ok says whether there are any.
func intersect(listener string, route []gatewayv1.Hostname) (hostnames []string, ok bool) {
	for _, hostname := range route {
		var narrower string
		switch name := string(hostname); {
		case covers(listener, name):
			narrower = name
		case covers(name, listener):
			narrower = listener
		default:
			continue
		}
		if !slices.Contains(hostnames, narrower) {
			hostnames = append(hostnames, narrower)
		}
	}
	return hostnames, len(route) == 0 || len(hostnames) > 0
}

// covers reports whether every name that matches narrow also matches wide.
func covers(wide, narrow string) bool {
	suffix, wildcard := strings.CutPrefix(wide, "*")
	return wide == "" || wide == narrow || wildcard && strings.HasSuffix(narrow, suffix)
}
