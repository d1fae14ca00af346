// Package graph turns Kubernetes objects into the table that the proxy serves and
// the statuses that describe it. It does no I/O, and reads no clock.
//
// The graph has a part for each Gateway, ListenerSet, policy, route and backend. A
// part is made by a plain function that reads objects and earlier parts through the
// store, which notes each read. So an update makes again just the parts whose inputs
// have changed. What parts must settle among themselves, such as who has a hostname,
// is the layout: one pass over all listeners and routes, which endpoints never cause.
//
// The result depends on the objects alone, and not on their order, so replicas agree.
// It has three exceptions, which all remember the past: who held a name before its
// status said so, the last valid version of a policy or a Secret, and when an endpoint
// stopped being ready.
package graph

import (
	"cmp"
	"slices"
	"strings"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// ControllerName is both the controllerName of the gateway's GatewayClasses and
// the loadBalancerClass of its Services.
const ControllerName = "holdfast.dev/gateway"

// A Graph is what the gateway makes of a cluster. Only the methods of [Statuses] may be called concurrently.
type Graph struct {
	store
	addressing Addressing

	parents     map[Ref]*parent
	policies    map[Ref]*policy
	tlsPolicies map[Ref]*tlsPolicy
	balancers   []*balancer // from the oldest
	// advertised is what statuses say if there is no pool.
	advertised []string
	routes     []*route // from the oldest
	backends   map[Ref]*backend

	// contested means that the last layout settled a conflict, so that the records in statuses matter.
	contested bool
	lastValid map[Ref]Object
	unready   map[Ref]map[string]*unreadyEndpoint // by EndpointSlice and address
	// wake has the backends that change with time, and when.
	wake    map[*cell]time.Time
	unsaved sets.Set[Ref]

	table  *table.Table
	update update
}

// An update is the working state of Graph.Update.
type update struct {
	Result
	now         time.Time
	needsLayout bool
	// next is the table that is being made, and ownsBackends whether its list is no longer the last table's.
	next         table.Table
	ownsBackends bool
}

// A Result is what an update has led to.
type Result struct {
	// Table is the same pointer as last time if nothing has changed.
	Table *table.Table
	// Restated are the objects whose status may have become wrong.
	Restated []Ref
	// Ask names pods. Each should be read once, and passed to a later update.
	Ask []types.NamespacedName
	// Again, unless it is zero, is when to update even if no object has changed.
	Again time.Time
}

// New returns the graph of an empty cluster.
func New(addressing Addressing) *Graph {
	g := &Graph{
		store:       store{cells: map[Ref]*cell{}, stale: map[Kind]sets.Set[*cell]{}},
		addressing:  addressing,
		parents:     map[Ref]*parent{},
		policies:    map[Ref]*policy{},
		tlsPolicies: map[Ref]*tlsPolicy{},
		backends:    map[Ref]*backend{},
		lastValid:   map[Ref]Object{},
		unready:     map[Ref]map[string]*unreadyEndpoint{},
		wake:        map[*cell]time.Time{},
		unsaved:     sets.New[Ref](),
		table:       new(table.Table),
	}
	g.useChanged = g.noteUse
	g.markStale(g.cell(Ref{Kind: groupBalancers}))
	return g
}

// Update takes the objects that have changed, with nil for one that is gone. An invalid
// object is no error: its status says what is wrong, and the others are served.
func (g *Graph) Update(now time.Time, changes map[Ref]Object) Result {
	g.update = update{now: now, next: *g.table}
	defer func() { g.update = update{} }()
	for ref, obj := range changes {
		g.put(g.cell(ref), obj)
	}
	for c, at := range g.wake {
		if !now.Before(at) {
			g.markStale(c)
		}
	}

	// Each step reads only objects, and what the steps before it have made.
	g.refresh(g.makeParent, kindGateway, kindListenerSet)
	g.refresh(g.makeTLS, partGatewayTLS, partSetTLS)
	g.refresh(g.makeTLSPolicy, kindTLSPolicy)
	g.refresh(g.attachPolicy, policyKinds...)
	g.refresh(g.makeBalancers, groupBalancers)
	g.refresh(g.makeRoute, routeKinds...)
	g.refresh(g.makeBackend, partBackend)
	if g.update.needsLayout {
		g.update.next.Listeners = g.layOut()
	}

	for ref := range changes {
		if c := g.cells[ref]; c != nil && ref.Kind == KindPod && !c.used {
			g.put(c, nil) // The answer came too late.
		}
	}
	for _, at := range g.wake {
		if g.update.Again.IsZero() || at.Before(g.update.Again) {
			g.update.Again = at
		}
	}
	if g.update.needsLayout || g.update.ownsBackends {
		g.table = new(g.update.next)
	}
	g.update.Table = g.table
	return g.update.Result
}

func (g *Graph) put(c *cell, obj Object) {
	old := c.object
	if g.inUse(c) {
		g.unsaved.Insert(c.ref)
	}
	if obj == nil || old != nil && old.GetUID() != obj.GetUID() {
		delete(g.lastValid, c.ref)
	}
	if sameSpec(old, obj) {
		c.object = obj
		g.update.needsLayout = g.update.needsLayout || g.contested && c.ref.Kind != kindNode || !slices.Equal(addressesInStatus(old), addressesInStatus(obj))
	} else {
		if g.set(c, obj); c.ref.Kind.hasPart() {
			g.markStale(c)
		}
		if _, isSlice := cmp.Or(old, obj).(*discoveryv1.EndpointSlice); isSlice {
			g.noteReadiness(c.ref, old, obj)
		}
	}
	if slices.Contains(policyKinds, c.ref.Kind) {
		g.readPolicy(c)
	}
	if g.inUse(c) {
		g.unsaved.Insert(c.ref)
	}
	g.restate(c.ref)
	g.prune(c)
}

// hasPart reports whether each object of a kind is made into a part.
func (k Kind) hasPart() bool {
	return k == kindGateway || k == kindListenerSet || k == kindTLSPolicy ||
		slices.Contains(routeKinds, k) || slices.Contains(policyKinds, k)
}

func (k Kind) hasStatus() bool { return k.hasPart() || k == kindGatewayClass || k == kindService }

func (g *Graph) restate(ref Ref) {
	if ref.Kind.hasStatus() {
		g.update.Restated = append(g.update.Restated, ref)
	}
}

// noteUse starts and ends what exists only while something reads it.
func (g *Graph) noteUse(c *cell) {
	switch {
	case c.ref.Kind == partBackend:
		g.markStale(c)
	case c.ref.Kind.hasPart():
	case c.object != nil:
		g.unsaved.Insert(c.ref)
		if !c.used {
			delete(g.lastValid, c.ref)
			if c.ref.Kind == KindPod {
				c.object = nil
			}
		}
	}
	for _, member := range c.members {
		g.unsaved.Insert(member.ref)
	}
}

// A revision is one spec of one object. A part applies to no other revision.
type revision struct {
	uid        types.UID
	generation int64
}

func revisionOf(obj Object) revision { return revision{obj.GetUID(), obj.GetGeneration()} }

// An age is the order in which the Gateway API settles conflicts.
type age struct {
	created int64
	Ref
}

func ageOf(obj Object) age { return age{obj.GetCreationTimestamp().Unix(), RefOf(obj)} }

// compare puts the older first.
func (a age) compare(b age) int {
	if a.created != b.created {
		return cmp.Compare(a.created, b.created)
	}
	return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
}

// valueOr returns an optional field of the API as a plain string.
func valueOr[S ~string](field *S, fallback string) string {
	if field == nil {
		return fallback
	}
	return string(*field)
}
