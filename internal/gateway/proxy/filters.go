package proxy

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/match"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// filters are those of a rule, or of one of its backends.
type filters struct {
	request, response headerEdits
	host              string
	path              *pathChange
	redirect          *redirect
	mirrors           []mirror
	cors              *cors
}

// noFilters is shared by the many rules that have none.
var noFilters = &filters{}

func (c *compilation) filters(spec *table.Filters) *filters {
	if len(spec.RequestHeaders)+len(spec.ResponseHeaders)+len(spec.Mirrors) == 0 &&
		spec.Redirect == nil && spec.Rewrite == nil && spec.CORS == nil {
		return noFilters
	}
	f := &filters{
		request:  newHeaderEdits(spec.RequestHeaders),
		response: newHeaderEdits(spec.ResponseHeaders),
		cors:     (*cors)(spec.CORS),
	}
	for _, edit := range f.request {
		if edit.name == "Host" && edit.operation == setHeader {
			f.host = edit.value
		}
	}
	if spec.Rewrite != nil {
		f.host, f.path = cmp.Or(spec.Rewrite.Hostname, f.host), newPathChange(spec.Rewrite.Path)
	}
	if spec.Redirect != nil {
		f.redirect = &redirect{Redirect: spec.Redirect, path: newPathChange(spec.Redirect.Path)}
	}
	for _, m := range spec.Mirrors {
		if m.Backend != nil {
			f.mirrors = append(f.mirrors, newMirror(c.backend(m.Backend), m))
		}
	}
	return f
}

type headerOperation int

const (
	setHeader headerOperation = iota
	addHeader
	removeHeader
)

type headerEdit struct {
	operation   headerOperation
	name, value string
}

type headerEdits []headerEdit

// newHeaderEdits leaves out what would change how a message is framed. Connections are shared, so the author of one
// route could otherwise slip messages into another's traffic.
func newHeaderEdits(changes []table.HeaderChange) headerEdits {
	var edits headerEdits
	add := func(operation headerOperation, name, value string) {
		name = http.CanonicalHeaderKey(name)
		if httpguts.ValidHeaderFieldName(name) && httpguts.ValidHeaderFieldValue(value) &&
			!isHopByHop(name) && name != "Content-Length" {
			edits = append(edits, headerEdit{operation, name, value})
		}
	}
	for _, change := range changes {
		for _, h := range change.Set {
			add(setHeader, h.Name, h.Value)
		}
		for _, h := range change.Add {
			add(addHeader, h.Name, h.Value)
		}
		for _, name := range change.Remove {
			add(removeHeader, name, "")
		}
	}
	return edits
}

func (edits headerEdits) apply(header http.Header) {
	for _, edit := range edits {
		switch edit.operation {
		case setHeader:
			header[edit.name] = []string{edit.value}
		case addHeader:
			header[edit.name] = append(header[edit.name], edit.value)
		case removeHeader:
			header[edit.name] = nil // Deleting it would let net/http supply its own.
		}
	}
}

// pathChange is a table.PathChange whose value is in normal form.
type pathChange table.PathChange

func newPathChange(spec *table.PathChange) *pathChange {
	if spec == nil {
		return nil
	}
	return &pathChange{PrefixOnly: spec.PrefixOnly, Value: match.TablePath(spec.Value)}
}

// apply returns the new path, given what followed the matched prefix in the old.
func (c *pathChange) apply(rest string) string {
	if !c.PrefixOnly {
		return c.Value
	}
	return cmp.Or(strings.TrimSuffix(c.Value, "/")+rest, "/")
}

type redirect struct {
	*table.Redirect
	path *pathChange
}

var usualPorts = map[string]uint16{"http": 80, "https": 443}

func (x *exchange) location(to *redirect, listenerPort uint16) string {
	scheme := cmp.Or(to.Scheme, x.scheme())
	host := cmp.Or(to.Hostname, x.matched.Hostname)
	if port := cmp.Or(to.Port, usualPorts[to.Scheme], listenerPort); port != usualPorts[scheme] {
		host += ":" + strconv.Itoa(int(port))
	}
	path := x.matched.Path
	if to.path != nil {
		path = to.path.apply(x.rest)
	}
	return scheme + "://" + host + path + x.query()
}
