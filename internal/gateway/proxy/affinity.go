package proxy

import (
	"crypto/rand"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/balance"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// affinity pins a request or a connection to an endpoint. The zero affinity leaves the choice to the load.
type affinity struct {
	key    balance.Key
	pinned bool
}

func pinTo(identity string) affinity { return affinity{key: balance.KeyOf(identity), pinned: true} }

// addressAffinity leaves out the address that the client connected to, because it can differ between replicas.
func addressAffinity(t table.AffinityType, client netip.AddrPort) affinity {
	switch t {
	case table.AffinityClientIP:
		return pinTo(client.Addr().String())
	case table.AffinityClientIPProto:
		return pinTo("tcp " + client.Addr().String())
	case table.AffinityClientIPPortProto:
		return pinTo("tcp " + client.Addr().String() + " " + strconv.Itoa(int(client.Port())))
	default:
		return affinity{}
	}
}

// requestAffinity also returns the cookie to set, if the client needs one.
func requestAffinity(spec table.Affinity, r *http.Request, client netip.AddrPort) (affinity, *http.Cookie) {
	switch spec.Type {
	case table.AffinityHeaderField:
		if strings.EqualFold(spec.Name, "Host") { // net/http keeps it apart from the others.
			return pinTo(r.Host), nil
		}
		if values := r.Header.Values(spec.Name); len(values) > 0 {
			return pinTo(strings.Join(values, ",")), nil
		}
		return affinity{}, nil
	case table.AffinityGeneratedCookie:
		return cookieAffinity(table.GeneratedCookieName, spec.CookieTTL, r)
	case table.AffinityHTTPCookie:
		return cookieAffinity(spec.Name, spec.CookieTTL, r)
	default:
		return addressAffinity(spec.Type, client), nil
	}
}

// cookieAffinity hashes a random token, and does not name an endpoint. So the cookie has nothing to reveal, and the
// replicas need no secret in common.
func cookieAffinity(name string, ttl time.Duration, r *http.Request) (affinity, *http.Cookie) {
	if cookie, err := r.Cookie(name); err == nil && cookie.Value != "" {
		return pinTo(cookie.Value), nil
	}
	cookie := &http.Cookie{
		Name:     name,
		Value:    rand.Text(),
		Path:     "/",
		MaxAge:   int(ttl / time.Second),
		HttpOnly: true,
	}
	return pinTo(cookie.Value), cookie
}
