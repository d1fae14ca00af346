package filter

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// cors answers preflight requests, and sets the headers of responses to allowed origins.
type cors gatewayv1.HTTPCORSFilter

func isPreflight(r *http.Request) bool {
	return r.Method == http.MethodOptions && r.Header.Get("Origin") != "" &&
		r.Header.Get("Access-Control-Request-Method") != ""
}

func (*cors) Answer(r *table.Request, _ http.Header) (status int) {
	if isPreflight(r.HTTP) {
		return http.StatusNoContent
	}
	return 0
}

// EditResponse replaces whatever the backend said about CORS. It repeats what the client asked for in place of a "*", which
// browsers take literally when a request has credentials.
func (c *cors) EditResponse(request *table.Request, header http.Header) {
	r := request.HTTP
	for name := range header {
		if strings.HasPrefix(name, "Access-Control-") {
			delete(header, name)
		}
	}
	header.Add("Vary", "Origin")
	origin := r.Header.Get("Origin")
	if origin == "" || !slices.ContainsFunc(c.AllowOrigins, func(allowed gatewayv1.CORSOrigin) bool { return covers(string(allowed), origin) }) {
		return
	}

	header.Set("Access-Control-Allow-Origin", origin)
	if ptr.Deref(c.AllowCredentials, false) {
		header.Set("Access-Control-Allow-Credentials", "true")
		setList(header, "Access-Control-Expose-Headers", c.ExposeHeaders)
	} else {
		setList(header, "Access-Control-Expose-Headers", c.ExposeHeaders, "*")
	}
	if !isPreflight(r) {
		return
	}
	setList(header, "Access-Control-Allow-Methods", c.AllowMethods, r.Header["Access-Control-Request-Method"]...)
	setList(header, "Access-Control-Allow-Headers", c.AllowHeaders, r.Header["Access-Control-Request-Headers"]...)
	if c.MaxAge > 0 {
		header.Set("Access-Control-Max-Age", strconv.Itoa(int(c.MaxAge)))
	}
}

func setList[S ~string](header http.Header, name string, allowed []S, wildcard ...string) {
	values := wildcard
	if !slices.Contains(allowed, "*") {
		values = make([]string, len(allowed))
		for i, value := range allowed {
			values[i] = string(value)
		}
	}
	if len(values) > 0 {
		header.Set(name, strings.Join(values, ", "))
	}
}

// covers reports whether an allowed origin, which may have a wildcard at the start of its host, includes origin.
func covers(allowed, origin string) bool {
	if allowed == "*" {
		return true
	}
	allowed, origin = normalOrigin(allowed), normalOrigin(origin)
	before, after, wild := strings.Cut(allowed, "*")
	if !wild {
		return allowed == origin
	}
	labels, hasScheme := strings.CutPrefix(origin, before)
	labels, hasDomain := strings.CutSuffix(labels, after)
	return hasScheme && hasDomain && labels != "" && !strings.ContainsAny(labels, ":/")
}

func normalOrigin(origin string) string {
	origin = strings.ToLower(origin)
	scheme, _, _ := strings.Cut(origin, "://")
	return strings.TrimSuffix(origin, ":"+strconv.Itoa(int(defaultPorts[scheme])))
}
