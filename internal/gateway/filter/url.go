package filter

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"

	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/match"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

var defaultPorts = map[string]uint16{"http": 80, "https": 443}

// rewrite changes where the backend believes a request was sent.
type rewrite struct {
	hostname string
	path     pathChange
}

func newRewrite(spec *gatewayv1.HTTPURLRewriteFilter) *rewrite {
	return &rewrite{string(ptr.Deref(spec.Hostname, "")), newPathChange(spec.Path)}
}

func (w *rewrite) EditRequest(r *table.Request) {
	r.Host, r.Path = cmp.Or(w.hostname, r.Host), w.path.apply(r)
}

// redirect takes from the request what its spec leaves out.
type redirect struct {
	*gatewayv1.HTTPRequestRedirectFilter
	path pathChange
}

func newRedirect(spec *gatewayv1.HTTPRequestRedirectFilter) *redirect {
	return &redirect{spec, newPathChange(spec.Path)}
}

func (to *redirect) Answer(r *table.Request, header http.Header) (status int) {
	scheme, host := ptr.Deref(to.Scheme, ""), cmp.Or(string(ptr.Deref(to.Hostname, "")), r.Hostname)
	port := cmp.Or(uint16(ptr.Deref(to.Port, 0)), defaultPorts[scheme], r.Port)
	if scheme = cmp.Or(scheme, r.Scheme); port != defaultPorts[scheme] {
		host += ":" + strconv.Itoa(int(port))
	}
	header.Set("Location", scheme+"://"+host+to.path.apply(r)+r.Query())
	return cmp.Or(ptr.Deref(to.StatusCode, 0), http.StatusFound)
}

// pathChange replaces a path, or the prefix of it that the rule matched. The zero value changes nothing.
type pathChange struct {
	prefixOnly bool
	value      string // in normal form
}

func newPathChange(spec *gatewayv1.HTTPPathModifier) pathChange {
	switch {
	case spec == nil:
		return pathChange{}
	case spec.ReplacePrefixMatch != nil:
		return pathChange{prefixOnly: true, value: match.TablePath(*spec.ReplacePrefixMatch)}
	default:
		return pathChange{value: match.TablePath(ptr.Deref(spec.ReplaceFullPath, "/"))}
	}
}

func (c pathChange) apply(r *table.Request) string {
	if c.prefixOnly {
		return cmp.Or(strings.TrimSuffix(c.value, "/")+r.Rest, "/")
	}
	return cmp.Or(c.value, r.Path)
}
