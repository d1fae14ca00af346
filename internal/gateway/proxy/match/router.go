package match

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// Router holds the rules of one listener. The zero Router is empty. Find is safe for concurrent use once the last
// rule has been added.
type Router[T any] struct {
	hosts Hosts[*paths[T]]
}

// Found is the result of Find.
type Found[T any] struct {
	Rule T
	// Rest is what follows the matched prefix in the path: nothing, or something that begins with a slash.
	Rest string
}

// Add makes rule the result for requests to any of hostnames that satisfy any of matches. Of two matches that rank
// the same, the one that was added first wins.
func (r *Router[T]) Add(hostnames []string, matches []table.Match, rule T) {
	if len(hostnames) == 0 {
		hostnames = []string{""}
	}
	if len(matches) == 0 {
		matches = []table.Match{{}}
	}
	for _, m := range matches {
		c := &candidate[T]{conditions: newConditions(m), rule: rule}
		for _, hostname := range hostnames {
			r.hosts.Ensure(hostname, newPaths[T]).add(c)
		}
	}
}

// Reserve keeps the requests for a hostname from the wider hostnames of other owners. The first owner counts.
func (r *Router[T]) Reserve(hostname, owner string) {
	p := r.hosts.Ensure(hostname, newPaths[T])
	p.owner = cmp.Or(p.owner, owner)
}

// Without returns a copy that lacks the rules of some hostnames. The two share the others, so rules may be added to
// the copy for those hostnames only.
func (r *Router[T]) Without(hostnames iter.Seq[string]) Router[T] {
	return Router[T]{r.hosts.Without(hostnames)}
}

// Find returns the rule with the highest precedence among those that a request satisfies.
func (r *Router[T]) Find(request *Request) (Found[T], bool) {
	var owner string
	for p := range r.hosts.Matching(request.Hostname) {
		if owner = cmp.Or(owner, p.owner); p.owner != "" && p.owner != owner {
			continue
		}
		if found, ok := p.find(request); ok {
			return found, true
		}
	}
	return Found[T]{}, false
}

type candidate[T any] struct {
	conditions
	rule T
}

// ranking holds candidates whose paths rank the same, from the highest precedence.
type ranking[T any] []*candidate[T]

func (r ranking[T]) with(c *candidate[T]) ranking[T] {
	at := len(r)
	for at > 0 && c.outranks(&r[at-1].conditions) {
		at--
	}
	return slices.Insert(r, at, c)
}

func (r ranking[T]) first(request *Request) *candidate[T] {
	for _, c := range r {
		if c.satisfiedBy(request) {
			return c
		}
	}
	return nil
}

// paths holds the candidates of one hostname pattern.
type paths[T any] struct {
	owner   string
	exact   map[string]ranking[T]
	regexps ranking[T]
	// root has the prefix /, which is all that most hostnames have. The other prefixes have no trailing slash.
	root          ranking[T]
	prefixes      map[string]ranking[T]
	longestPrefix int
}

func newPaths[T any]() *paths[T] { return new(paths[T]) }

func (p *paths[T]) add(c *candidate[T]) {
	switch c.Path.Type {
	case table.PathExact:
		p.exact = addAt(p.exact, TablePath(c.Path.Value), c)
	case table.PathRegexp:
		p.regexps = p.regexps.with(c)
	case table.PathPrefix:
		prefix := c.Path.Value
		if service := c.GRPCService; prefix == "" && service != nil && service.Regexp == nil {
			prefix = service.Value
		}
		if prefix = strings.TrimSuffix(TablePath(prefix), "/"); prefix == "" {
			p.root = p.root.with(c)
			return
		}
		p.prefixes = addAt(p.prefixes, prefix, c)
		p.longestPrefix = max(p.longestPrefix, len(prefix))
	}
}

func addAt[T any](rankings map[string]ranking[T], path string, c *candidate[T]) map[string]ranking[T] {
	if rankings == nil {
		rankings = map[string]ranking[T]{}
	}
	rankings[path] = rankings[path].with(c)
	return rankings
}

func (p *paths[T]) find(request *Request) (Found[T], bool) {
	path := request.Path
	if c := p.exact[path].first(request); c != nil {
		return Found[T]{Rule: c.rule}, true
	}
	if c := p.regexps.first(request); c != nil {
		return Found[T]{Rule: c.rule}, true
	}
	for end := min(len(path), p.longestPrefix); end > 0; end-- {
		if end < len(path) && path[end] != '/' {
			continue
		}
		if c := p.prefixes[path[:end]].first(request); c != nil {
			return Found[T]{Rule: c.rule, Rest: path[end:]}, true
		}
	}
	if c := p.root.first(request); c != nil && (path == "" || path[0] == '/') {
		return Found[T]{Rule: c.rule, Rest: path}, true
	}
	return Found[T]{}, false
}
