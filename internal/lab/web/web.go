// Package web is a workload to watch during an outage: a Service of pods that
// answer HTTP, and a client that finds them as kube-proxy does.
package web

import (
	"context"
	_ "embed" // for the manifest
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	discoveryinformers "k8s.io/client-go/informers/discovery/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
)

// Name is that of the Deployment and the Service, in the default namespace.
const Name = "web"

// Image is that of the pods, by which a fleet can give them another program.
const Image = "holdfast.invalid/web"

const requestTimeout = 10 * time.Second

// ErrNoEndpoints is how a request fails in a meltdown.
var ErrNoEndpoints = errors.New("the Service has no ready endpoint")

//go:embed web.yaml
var manifest string

// A Service sends requests to its ready endpoints in turn. Its methods may be
// called concurrently.
type Service struct {
	slices cache.Store
	client *http.Client
	turn   atomic.Uint64
}

// Deploy spreads replicas pods over the nodes, and returns when all are ready
// endpoints. The cluster needs a controller manager and a scheduler.
func Deploy(ctx context.Context, cluster *lab.Cluster, nodes *fleet.Fleet, replicas int) (*Service, error) {
	if err := cluster.EnsureNamespace(ctx, metav1.NamespaceDefault); err != nil {
		return nil, err
	}
	// Until its taint is gone a new node gets no pod, and the others too many.
	if err := lab.Await(ctx, "the nodes to be schedulable", func(ctx context.Context) error { return checkSchedulable(ctx, cluster) }); err != nil {
		return nil, err
	}
	if err := cluster.Apply(ctx, fmt.Appendf(nil, manifest, replicas)); err != nil {
		return nil, err
	}

	log, err := cluster.Lab().Logger(cluster.Name + "-" + Name)
	if err != nil {
		return nil, err
	}
	informer := discoveryinformers.NewFilteredEndpointSliceInformer(cluster.Client, metav1.NamespaceDefault, 0, nil,
		func(opts *metav1.ListOptions) { opts.LabelSelector = discoveryv1.LabelServiceName + "=" + Name })
	if err := cluster.Lab().Go(func(ctx context.Context) { informer.RunWithContext(klog.NewContext(ctx, log)) }); err != nil {
		return nil, err
	}
	s := &Service{
		slices: informer.GetStore(),
		client: &http.Client{
			Transport: &http.Transport{DialContext: nodes.DialContext, DisableKeepAlives: true},
			Timeout:   requestTimeout,
		},
	}
	return s, lab.Await(ctx, "the Service in "+cluster.Name, func(context.Context) error {
		if ready := len(s.Endpoints()); ready < replicas {
			return fmt.Errorf("%d of %d endpoints are ready", ready, replicas)
		}
		return nil
	})
}

func checkSchedulable(ctx context.Context, cluster *lab.Cluster) error {
	nodes, err := cluster.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, node := range nodes.Items {
		for _, taint := range node.Spec.Taints {
			if taint.Key == corev1.TaintNodeNotReady {
				return fmt.Errorf("%s has the taint %s", node.Name, taint.Key)
			}
		}
	}
	return nil
}

// Endpoints returns the host:port of each ready endpoint in the EndpointSlices.
func (s *Service) Endpoints() []string {
	var ready []string
	for _, obj := range s.slices.List() {
		slice := obj.(*discoveryv1.EndpointSlice)
		for _, endpoint := range slice.Endpoints {
			if ptr.Deref(endpoint.Conditions.Ready, true) {
				ready = append(ready, net.JoinHostPort(endpoint.Addresses[0], strconv.Itoa(int(*slice.Ports[0].Port))))
			}
		}
	}
	return ready
}

// Get sends one request, without a retry, and returns why it failed.
func (s *Service) Get(ctx context.Context) error {
	endpoints := s.Endpoints()
	if len(endpoints) == 0 {
		return ErrNoEndpoints
	}
	endpoint := endpoints[s.turn.Add(1)%uint64(len(endpoints))]
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+endpoint, nil)
	if err != nil {
		return err
	}
	resp, err := s.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", endpoint, resp.Status)
	}
	_, err = io.Copy(io.Discard, resp.Body)
	return err
}
