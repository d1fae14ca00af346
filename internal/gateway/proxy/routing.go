package proxy

import (
	"cmp"
	"maps"
	"slices"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/match"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// routeLists are the routes of a listener, in the table's order.
type routeLists struct {
	http    []*table.Route
	streams []*table.StreamRoute
}

// routing finds a listener's rule for a request, or its targets for a connection. It never changes.
type routing struct {
	rules         match.Router[*rule]
	streams       match.Hosts[*targets]
	byProxyTarget map[table.ProxyTarget]*targets

	// What the above were made from.
	specs         routeLists
	routeRules    [][]*rule
	streamTargets []*targets
}

type rule struct {
	*table.Rule
	route   *table.Route
	mirrors []mirror
	targets *targets
}

// reroute returns the routing for specs, and takes what it can from old. It calls drop with the rest.
func (p *Proxy) reroute(old *routing, specs routeLists, drop func(*targets)) *routing {
	r := *old
	r.specs = specs

	if !slices.Equal(old.specs.http, specs.http) {
		changed := map[string]bool{}
		note := func(route *table.Route) {
			for _, hostname := range orAnyHostname(route.Hostnames) {
				changed[hostname] = true
			}
		}
		r.routeRules = carryOver(old.specs.http, old.routeRules, specs.http, func(route *table.Route) []*rule {
			note(route)
			return p.newRules(route)
		}, func(route *table.Route, rules []*rule) {
			note(route)
			for _, rule := range rules {
				drop(rule.targets)
			}
		})
		r.indexRules(changed)
	}

	if !slices.Equal(old.specs.streams, specs.streams) {
		r.streamTargets = carryOver(old.specs.streams, old.streamTargets, specs.streams,
			func(route *table.StreamRoute) *targets { return p.newTargets(route.Name, route.Backends) },
			func(_ *table.StreamRoute, t *targets) { drop(t) })
		r.indexStreams()
	}
	return &r
}

func (p *Proxy) newRules(route *table.Route) []*rule {
	rules := make([]*rule, len(route.Rules))
	for i := range rules {
		spec := &route.Rules[i]
		rules[i] = &rule{Rule: spec, route: route, mirrors: p.newMirrors(spec.Filters.Mirrors), targets: p.newTargets(route.Name, spec.Backends)}
	}
	return rules
}

// indexRules makes the index of some hostnames anew.
func (r *routing) indexRules(hostnames map[string]bool) {
	r.rules = r.rules.Without(maps.Keys(hostnames))
	for i, route := range r.specs.http {
		for _, hostname := range orAnyHostname(route.Hostnames) {
			if hostnames[hostname] {
				r.rules.Reserve(hostname, route.Owner)
				for _, rule := range r.routeRules[i] {
					r.rules.Add([]string{hostname}, rule.Matches, rule)
				}
			}
		}
	}
}

func (r *routing) indexStreams() {
	r.streams, r.byProxyTarget = match.Hosts[*targets]{}, map[table.ProxyTarget]*targets{}
	for i, route := range r.specs.streams {
		t := r.streamTargets[i]
		for _, hostname := range orAnyHostname(route.Hostnames) {
			r.streams.Ensure(hostname, func() *targets { return t })
		}
		for _, target := range route.ProxyTargets {
			r.byProxyTarget[target] = cmp.Or(r.byProxyTarget[target], t)
		}
	}
}

var anyHostname = []string{""}

func orAnyHostname(hostnames []string) []string {
	if len(hostnames) == 0 {
		return anyHostname
	}
	return hostnames
}

// carryOver returns a value for each of specs: the one that it had among the old, or else a new one. It calls drop
// with the old values that are left. A spec that has overtaken another counts as new, since order breaks ties.
func carryOver[S comparable, V any](oldSpecs []S, old []V, specs []S, create func(S) V, drop func(S, V)) []V {
	values := make([]V, len(specs))
	// Mostly little has changed, and the two ends need no map.
	start, end, oldEnd := 0, len(specs), len(oldSpecs)
	for ; start < min(end, oldEnd) && specs[start] == oldSpecs[start]; start++ {
		values[start] = old[start]
	}
	for ; start < min(end, oldEnd) && specs[end-1] == oldSpecs[oldEnd-1]; end, oldEnd = end-1, oldEnd-1 {
		values[end-1] = old[oldEnd-1]
	}

	positions := make(map[S]int, oldEnd-start)
	for i := start; i < oldEnd; i++ {
		positions[oldSpecs[i]] = i
	}
	next := start // of the old
	dropUpTo := func(limit int) {
		for ; next < limit; next++ {
			drop(oldSpecs[next], old[next])
		}
	}
	for i := start; i < end; i++ {
		if at, found := positions[specs[i]]; found && at >= next {
			dropUpTo(at)
			values[i], next = old[at], at+1
		} else {
			values[i] = create(specs[i])
		}
	}
	dropUpTo(oldEnd)
	return values
}
