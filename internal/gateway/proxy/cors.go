package proxy

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

type cors table.CORS

func isPreflight(r *http.Request) bool {
	return r.Method == http.MethodOptions && r.Header.Get("Origin") != "" &&
		r.Header.Get("Access-Control-Request-Method") != ""
}

// mark replaces whatever the backend said about CORS. It repeats what the client asked for in place of a "*", which
// browsers take literally when a request has credentials.
func (c *cors) mark(header http.Header, r *http.Request) {
	for name := range header {
		if strings.HasPrefix(name, "Access-Control-") {
			delete(header, name)
		}
	}
	header.Add("Vary", "Origin")
	origin := r.Header.Get("Origin")
	if origin == "" || !slices.ContainsFunc(c.AllowOrigins, func(allowed string) bool { return covers(allowed, origin) }) {
		return
	}

	list := func(name string, allowed []string, wildcard ...string) {
		if slices.Contains(allowed, "*") {
			allowed = wildcard
		}
		if len(allowed) > 0 {
			header.Set(name, strings.Join(allowed, ", "))
		}
	}
	header.Set("Access-Control-Allow-Origin", origin)
	if c.AllowCredentials {
		header.Set("Access-Control-Allow-Credentials", "true")
		list("Access-Control-Expose-Headers", c.ExposeHeaders)
	} else {
		list("Access-Control-Expose-Headers", c.ExposeHeaders, "*")
	}
	if !isPreflight(r) {
		return
	}
	list("Access-Control-Allow-Methods", c.AllowMethods, r.Header["Access-Control-Request-Method"]...)
	list("Access-Control-Allow-Headers", c.AllowHeaders, r.Header["Access-Control-Request-Headers"]...)
	if c.MaxAge > 0 {
		header.Set("Access-Control-Max-Age", strconv.Itoa(int(c.MaxAge/time.Second)))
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
	return strings.TrimSuffix(origin, ":"+strconv.Itoa(int(usualPorts[scheme])))
}
