package graph

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// standing is how well it is known that an object had a name. Age cannot tell, since an old object can be edited.
type standing int8

const (
	newcomer standing = iota
	// remembered means that this replica gave it the name, and its status does not say so yet.
	remembered
	// recorded means that its status says so. That outlasts restarts, and makes the replicas agree with their leader.
	recorded
)

// A record ends the message of a condition Accepted, as in "Holds http://shop.example:80, tls://*:443". If the
// Gateway has an address of its own, "on namespace/name" follows.
const recordStart, recordPlace = "Holds ", " on "

func (s site) String() string {
	return s.scheme + "://" + cmp.Or(s.hostname, "*") + ":" + strconv.Itoa(int(s.port))
}

// newRecord takes sites of one Gateway.
func newRecord(sites ...site) string {
	if len(sites) == 0 {
		return ""
	}
	var names []string
	for _, s := range sites {
		names = append(names, s.String())
	}
	slices.Sort(names)
	list := strings.Join(slices.Compact(names), ", ")
	if len(list) > maxRecord {
		list = list[:strings.LastIndex(list[:maxRecord], ", ")]
	}
	if sites[0].frontend != "" {
		list += recordPlace + sites[0].frontend
	}
	return recordStart + list
}

// maxRecord is within what the API server takes as a message.
const maxRecord = 30_000

// records reports whether a status says that its object holds a site.
func records(conditions []metav1.Condition, s site) bool {
	c := meta.FindStatusCondition(conditions, string(gatewayv1.RouteConditionAccepted))
	// The other messages can quote what a user wrote.
	if c == nil || c.Status != metav1.ConditionTrue && c.Reason != string(gatewayv1.ListenerReasonNoValidCACertificate) {
		return false
	}
	_, record, _ := strings.Cut(c.Message, recordStart)
	return s.isIn(record)
}

// isIn takes a record without its start.
func (s site) isIn(record string) bool {
	list, frontend, _ := strings.Cut(record, recordPlace)
	return frontend == s.frontend && slices.Contains(items(list), s.String())
}

func standingOf(isRecorded, held bool) standing {
	switch {
	case isRecorded:
		return recorded
	case held:
		return remembered
	}
	return newcomer
}

func (g *Graph) standingOfListener(l *listener) standing {
	return standingOf(slices.ContainsFunc(listenersInStatus(g.peek(l.parent.Ref)), func(status gatewayv1.ListenerStatus) bool {
		return records(status.Conditions, site{l.socket, l.Hostname})
	}), l.held)
}

func (g *Graph) standingOfClaim(a *attachment, c *claim) standing {
	return standingOf(slices.ContainsFunc(routeStatusOf(g.peek(a.route.Ref)).Parents, func(status gatewayv1.RouteParentStatus) bool {
		return status.ControllerName == ControllerName && records(status.Conditions, site{a.listener.socket, c.name})
	}), c.held)
}

// recordEnd follows a Service's record. That begins its message, since the rest can quote what a user wrote.
const recordEnd = ". "

func (lb *balancer) withRecord(message string) string {
	var sites []site
	for _, p := range lb.ports {
		if p.held {
			sites = append(sites, site{socket: p.socket})
		}
	}
	if len(sites) == 0 || message == "" {
		return newRecord(sites...) + message
	}
	return newRecord(sites...) + recordEnd + message
}

func (g *Graph) standingOfPort(lb *balancer, p *port) standing {
	c := meta.FindStatusCondition(g.peek(lb.Ref).(*corev1.Service).Status.Conditions, ServiceProgrammed)
	if c == nil {
		return standingOf(false, p.held)
	}
	message, hasRecord := strings.CutPrefix(c.Message, recordStart)
	record, _, _ := strings.Cut(message, recordEnd)
	return standingOf(hasRecord && site{socket: p.socket}.isIn(record), p.held)
}
