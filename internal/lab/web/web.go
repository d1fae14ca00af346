// Package web is a workload to watch during an outage: a Service of pods that
// answer HTTP, and a client that finds them as kube-proxy does.
package web

import (
	"context"
	_ "embed" // for the manifest
	"errors"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/holdfast-k8s/holdfast/internal/kube/informer"
	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// Name is that of the Deployment and the Service, in the default namespace.
const Name = "web"

// Image is that of the pods. On real nodes it runs the command in the directory pod.
const Image = "holdfast.invalid/web"

const requestTimeout = 10 * time.Second

// ErrNoEndpoints is how a request fails in a meltdown.
var ErrNoEndpoints = errors.New("the Service has no ready endpoint")

//go:embed web.yaml
var manifest string

// A Service sends requests to its ready endpoints in turn. Its methods may be
// called concurrently.
type Service struct {
	slices *informer.Informer[*discoveryv1.EndpointSlice]
	client *http.Client
	turn   atomic.Uint64

	mu       sync.Mutex
	removals []Removal
}

// A Removal is the end of a ready endpoint.
type Removal struct {
	Node string
	// At is when the watch of the EndpointSlices told of it.
	At time.Time
}

// Deploy spreads replicas pods over the nodes, and returns when all are ready
// endpoints. The cluster needs a controller manager and a scheduler.
func Deploy(ctx context.Context, cluster *lab.Cluster, nodes lab.Nodes, replicas int) (*Service, error) {
	return deploy(ctx, cluster, nodes, replicas, manifest)
}

// DeployWithoutProbe is Deploy for pods that have no readiness probe. A kubelet of Kubernetes
// 1.34 that restarts reports a pod with one as not Ready, until it has probed it again.
func DeployWithoutProbe(ctx context.Context, cluster *lab.Cluster, nodes lab.Nodes, replicas int) (*Service, error) {
	return deploy(ctx, cluster, nodes, replicas, regexp.MustCompile(` *readinessProbe: .*\n`).ReplaceAllString(manifest, ""))
}

func deploy(ctx context.Context, cluster *lab.Cluster, nodes lab.Nodes, replicas int, manifest string) (*Service, error) {
	if err := cluster.EnsureNamespace(ctx, metav1.NamespaceDefault); err != nil {
		return nil, err
	}
	if err := cluster.AwaitSchedulable(ctx, nodes.Names()...); err != nil {
		return nil, err
	}
	if err := cluster.Apply(ctx, fmt.Appendf(nil, manifest, replicas)); err != nil {
		return nil, err
	}

	source := informer.Source(cluster.Client.DiscoveryV1().EndpointSlices(metav1.NamespaceDefault), discoveryv1.LabelServiceName+"="+Name, "")
	s := &Service{client: NewHTTPClient(nodes)}
	var err error
	s.slices, err = lab.Watch(ctx, cluster, source, &discoveryv1.EndpointSlice{}, informer.Options[*discoveryv1.EndpointSlice]{Changed: s.noteRemovals})
	if err != nil {
		return nil, err
	}
	return s, lab.Await(ctx, "the Service in "+cluster.Name, func(context.Context) error {
		if ready := len(s.Endpoints()); ready < replicas {
			return fmt.Errorf("%d of %d endpoints are ready", ready, replicas)
		}
		return nil
	})
}

// Endpoints returns the host:port of each ready endpoint in the EndpointSlices.
func (s *Service) Endpoints() []string {
	var ready []string
	for _, slice := range s.slices.List() {
		for _, endpoint := range readyEndpoints(slice) {
			ready = append(ready, net.JoinHostPort(endpoint.Addresses[0], strconv.Itoa(int(*slice.Ports[0].Port))))
		}
	}
	return ready
}

// Removals returns all so far, in order. Unlike a poll of Endpoints it misses none, however brief.
func (s *Service) Removals() []Removal {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.removals)
}

// RemovedAfter returns how long after a time a node first lost an endpoint, if it has.
func (s *Service) RemovedAfter(node string, since time.Time) (time.Duration, bool) {
	for _, r := range s.Removals() {
		if r.Node == node && r.At.After(since) {
			return r.At.Sub(since), true
		}
	}
	return 0, false
}

func (s *Service) noteRemovals(change informer.Change[*discoveryv1.EndpointSlice]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	left := readyEndpoints(change.New)
	for _, old := range readyEndpoints(change.Old) {
		if !slices.ContainsFunc(left, func(e discoveryv1.Endpoint) bool { return e.Addresses[0] == old.Addresses[0] }) {
			s.removals = append(s.removals, Removal{Node: ptr.Deref(old.NodeName, ""), At: time.Now()})
		}
	}
}

func readyEndpoints(slice *discoveryv1.EndpointSlice) []discoveryv1.Endpoint {
	if slice == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(slice.Endpoints), func(e discoveryv1.Endpoint) bool { return !ptr.Deref(e.Conditions.Ready, true) })
}

// Get sends one request, without a retry, and returns why it failed.
func (s *Service) Get(ctx context.Context) error {
	endpoints := s.Endpoints()
	if len(endpoints) == 0 {
		return ErrNoEndpoints
	}
	endpoint := endpoints[s.turn.Add(1)%uint64(len(endpoints))]
	_, err := lab.Send(ctx, s.client, http.MethodGet, "http://"+endpoint)
	return err
}

// NewHTTPClient returns a client of the pods that connects anew for each request.
func NewHTTPClient(nodes lab.Nodes) *http.Client {
	return &http.Client{
		Transport: &http.Transport{DialContext: nodes.DialContext, DisableKeepAlives: true},
		Timeout:   requestTimeout,
	}
}
