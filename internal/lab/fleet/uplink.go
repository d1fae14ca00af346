package fleet

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"k8s.io/client-go/kubernetes"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/relay"
)

// A route is the relay through which a kubelet reaches the API server.
type route = relay.Relay

// An uplink is a fleet's way to the API server. There is a relay for each state
// that a kubelet's connection can be in, and a fault moves the kubelet to another.
// So any subset gets real network errors, yet a thousand kubelets share one
// client and a few connections.
type uplink struct {
	// target is the host:port of the API server, or of its load balancer.
	target          string
	open, cut, hung *route

	// client sends each request by the route in its context.
	client kubernetes.Interface
	// watcher is the same without a timeout.
	watcher kubernetes.Interface
}

func newUplink(cluster *lab.Cluster, target string, timeout time.Duration) (u *uplink, err error) {
	u = &uplink{target: target}
	for _, r := range []**route{&u.open, &u.cut, &u.hung} {
		if *r, err = cluster.Lab().Relay(target); err != nil {
			return nil, err
		}
	}
	u.cut.Cut()
	if err := u.hung.Hang(); err != nil {
		return nil, err
	}

	config := cluster.Admin.Via(u.open.Addr()).Config()
	config.UserAgent = "kubelet" // The API server names the field manager after it.
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return router{next} })
	if u.watcher, err = kubernetes.NewForConfig(config); err != nil {
		return nil, err
	}
	config.Timeout = timeout
	u.client, err = kubernetes.NewForConfig(config)
	return u, err
}

func (u *uplink) fate(r *route) fate {
	switch r {
	case u.cut:
		return refused
	case u.hung:
		return dropped
	default:
		return delivered
	}
}

type routeKey struct{}

// withRoute makes requests take the route that is current when each is sent.
func withRoute(ctx context.Context, current *atomic.Pointer[route]) context.Context {
	return context.WithValue(ctx, routeKey{}, current)
}

type router struct{ next http.RoundTripper }

func (r router) RoundTrip(req *http.Request) (*http.Response, error) {
	if current, ok := req.Context().Value(routeKey{}).(*atomic.Pointer[route]); ok {
		req = req.Clone(req.Context())
		req.URL.Host = current.Load().Addr()
	}
	return r.next.RoundTrip(req)
}

// WrappedRoundTripper lets client-go reach the transport to cancel a request.
func (r router) WrappedRoundTripper() http.RoundTripper { return r.next }
