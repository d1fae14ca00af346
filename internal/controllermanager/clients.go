package controllermanager

import (
	"net/http"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/controller-manager/pkg/clientbuilder"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/kube/throttle"
)

// What upstream's builders give a discovery client, whatever the flags say.
const (
	discoveryQPS   = 20
	discoveryBurst = 200
)

// tunedClients gives each controller the rate limit that upstream would, for as
// long as it is not overridden.
type tunedClients struct {
	upstream clientbuilder.ControllerClientBuilder
	override *throttle.Override
}

func (c tunedClients) Client(name string) (kubernetes.Interface, error) {
	config, err := c.upstream.Config(name)
	if err != nil {
		return nil, err
	}
	return kubernetes.NewForConfig(c.override.Limit(config))
}

func (c tunedClients) DiscoveryClient(name string) (discovery.DiscoveryInterface, error) {
	config, err := c.upstream.Config(name)
	if err != nil {
		return nil, err
	}
	config.QPS, config.Burst = discoveryQPS, discoveryBurst
	return kubernetes.NewForConfig(c.override.Limit(config))
}

// Config cannot simply set a limiter. A controller may yet multiply the QPS, and may
// make several clients, of which each is due a bucket. Both are known only as each
// client's transport is made, so the limit goes there.
func (c tunedClients) Config(name string) (*rest.Config, error) {
	config, err := c.upstream.Config(name)
	if err != nil {
		return nil, err
	}
	config.RateLimiter = flowcontrol.NewFakeAlwaysRateLimiter()
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return limitedTransport{next, c.override.Limiter(config)}
	})
	return config, nil
}

func (c tunedClients) ConfigOrDie(name string) *rest.Config         { return orDie(c.Config(name)) }
func (c tunedClients) ClientOrDie(name string) kubernetes.Interface { return orDie(c.Client(name)) }
func (c tunedClients) DiscoveryClientOrDie(name string) discovery.DiscoveryInterface {
	return orDie(c.DiscoveryClient(name))
}

func orDie[T any](value T, err error) T {
	if err != nil {
		klog.Fatal(err)
	}
	return value
}

type limitedTransport struct {
	next    http.RoundTripper
	limiter flowcontrol.RateLimiter
}

// RoundTrip lets watches pass, as client-go does.
func (t limitedTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Query().Get("watch") != "true" {
		if err := t.limiter.Wait(r.Context()); err != nil {
			if r.Body != nil {
				_ = r.Body.Close()
			}
			return nil, err
		}
	}
	return t.next.RoundTrip(r)
}

// WrappedRoundTripper lets client-go reach the connections underneath.
func (t limitedTransport) WrappedRoundTripper() http.RoundTripper { return t.next }
