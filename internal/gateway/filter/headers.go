package filter

import (
	"net/http"

	"golang.org/x/net/http/httpguts"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// headerEdits sets, then adds, then removes headers. Their names are canonical.
type headerEdits struct{ set, add, remove []field }

type field struct{ name, value string }

func newHeaderEdits(spec *gatewayv1.HTTPHeaderFilter) *headerEdits {
	e := new(headerEdits)
	for _, h := range spec.Set {
		e.set = appendIfSafe(e.set, string(h.Name), h.Value)
	}
	for _, h := range spec.Add {
		e.add = appendIfSafe(e.add, string(h.Name), h.Value)
	}
	for _, name := range spec.Remove {
		e.remove = appendIfSafe(e.remove, name, "")
	}
	return e
}

// appendIfSafe leaves out what would change how a message is framed. Connections are shared, so the author of one
// route could otherwise slip messages into another's traffic.
func appendIfSafe(fields []field, name, value string) []field {
	name = http.CanonicalHeaderKey(name)
	if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) || table.IsHopByHop(name) || name == "Content-Length" {
		return fields
	}
	return append(fields, field{name, value})
}

func (e *headerEdits) EditRequest(r *table.Request) {
	e.EditResponse(r, r.HTTP.Header)
	for _, f := range e.set {
		if f.name == "Host" && f.value != "" {
			r.Host = f.value
		}
	}
}

func (e *headerEdits) EditResponse(_ *table.Request, header http.Header) {
	for _, f := range e.set {
		header[f.name] = []string{f.value}
	}
	for _, f := range e.add {
		header[f.name] = append(header[f.name], f.value)
	}
	for _, f := range e.remove {
		header[f.name] = nil // Deleting it would let net/http supply its own.
	}
}
