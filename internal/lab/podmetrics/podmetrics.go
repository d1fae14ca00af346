// Package podmetrics serves metrics.k8s.io behind a lab's API server, as an aggregated
// API. It reports whatever usage it is told to.
package podmetrics

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/holdfast-k8s/holdfast/internal/kube/informer"
	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// The annotations of a pod that give the usage of each container for which none is Set.
const (
	CPUAnnotation    = "lab.holdfast.dev/cpu"
	MemoryAnnotation = "lab.holdfast.dev/memory"
)

// window is short, so that a test need not wait long for a sample of a new state.
const window = time.Second

// A Service of type ExternalName is the one kind that may lead to loopback.
const registration = `
apiVersion: v1
kind: Service
metadata: {namespace: kube-system, name: metrics-server}
spec: {type: ExternalName, externalName: %q}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1beta1.metrics.k8s.io}
spec:
  group: metrics.k8s.io
  version: v1beta1
  groupPriorityMinimum: 100
  versionPriority: 100
  insecureSkipTLSVerify: true
  service: {namespace: kube-system, name: metrics-server, port: %d}
`

// Match selects containers. An empty field matches any.
type Match struct{ Namespace, Pod, Container string }

// Usage is that of one container.
type Usage struct {
	Millicores, Bytes int64
	// At is when it was measured. Zero means at each request.
	At time.Time
}

type rule struct {
	Match
	usage func() Usage // nil omits the container
}

// A Server has metrics for each pod that is bound to a node and has not finished. Its
// methods may be called concurrently, and a later call overrides an earlier one.
type Server struct {
	pods    *informer.Informer[*corev1.Pod]
	failing atomic.Bool

	mu    sync.Mutex
	rules []rule
}

// Start returns once the cluster's API server serves metrics.k8s.io.
func Start(ctx context.Context, cluster *lab.Cluster) (*Server, error) {
	l := cluster.Lab()
	pods, err := lab.Watch(ctx, cluster, informer.Source(cluster.Client.CoreV1().Pods(""), "", ""), &corev1.Pod{}, informer.Options[*corev1.Pod]{})
	if err != nil {
		return nil, err
	}
	s := &Server{pods: pods}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", netip.AddrPortFrom(cluster.LabAddr(), 0).String())
	if err != nil {
		return nil, err
	}
	// Any certificate will do, since the registration has the API server verify none.
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: s.handler(), ReadHeaderTimeout: time.Minute}}
	server.StartTLS()
	l.OnClose(server.Close)

	if err := cluster.EnsureNamespace(ctx, metav1.NamespaceSystem); err != nil {
		return nil, err
	}
	addr := listener.Addr().(*net.TCPAddr)
	if err := cluster.Apply(ctx, fmt.Appendf(nil, registration, addr.IP, addr.Port)); err != nil {
		return nil, err
	}
	return s, lab.Await(ctx, "metrics.k8s.io to be served", func(ctx context.Context) error {
		return cluster.Client.Discovery().RESTClient().Get().AbsPath(root, "pods").MaxRetries(0).Do(ctx).Error()
	})
}

// Set gives containers a usage.
func (s *Server) Set(m Match, u Usage) { s.Vary(m, func() Usage { return u }) }

// Omit leaves containers out of the answers, and with its last container a pod.
func (s *Server) Omit(m Match) { s.Vary(m, nil) }

// Vary has usage asked for each container at each request, one call at a time.
func (s *Server) Vary(m Match, usage func() Usage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rules = append(slices.DeleteFunc(s.rules, func(r rule) bool { return r.Match == m }), rule{m, usage})
}

// SetFailing has requests for metrics answered with 503, or ends that.
func (s *Server) SetFailing(failing bool) { s.failing.Store(failing) }

// measure returns false for a pod that has no metrics.
func (s *Server) measure(pod *corev1.Pod, now time.Time) (metricsv1beta1.PodMetrics, bool) {
	m := metricsv1beta1.PodMetrics{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, Labels: pod.Labels, CreationTimestamp: metav1.NewTime(now)},
		Timestamp:  metav1.NewTime(now),
		Window:     metav1.Duration{Duration: window},
	}
	if pod.Spec.NodeName == "" || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return m, false
	}
	// Like a real one, it also reports init containers that happen to be running.
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		u, ok := s.usage(pod, c.Name)
		if !ok {
			continue
		}
		if !u.At.IsZero() {
			m.Timestamp = metav1.NewTime(u.At)
		}
		m.Containers = append(m.Containers, metricsv1beta1.ContainerMetrics{Name: c.Name, Usage: corev1.ResourceList{
			corev1.ResourceCPU:    *resource.NewMilliQuantity(u.Millicores, resource.DecimalSI),
			corev1.ResourceMemory: *resource.NewQuantity(u.Bytes, resource.BinarySI),
		}})
	}
	return m, len(m.Containers) > 0
}

func (s *Server) usage(pod *corev1.Pod, container string) (Usage, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range slices.Backward(s.rules) {
		switch {
		case (Match{cmp.Or(r.Namespace, pod.Namespace), cmp.Or(r.Pod, pod.Name), cmp.Or(r.Container, container)} != Match{pod.Namespace, pod.Name, container}):
		case r.usage == nil:
			return Usage{}, false
		default:
			return r.usage(), true
		}
	}
	cpu, cpuErr := resource.ParseQuantity(cmp.Or(pod.Annotations[CPUAnnotation], "10m"))
	memory, memoryErr := resource.ParseQuantity(cmp.Or(pod.Annotations[MemoryAnnotation], "32Mi"))
	return Usage{Millicores: cpu.MilliValue(), Bytes: memory.Value()}, cpuErr == nil && memoryErr == nil
}
