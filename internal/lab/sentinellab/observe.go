package sentinellab

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/client-go/kubernetes"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/sentinel/wire"
)

// A Writer is one run of a writer's container.
type Writer struct {
	// Pod is as it was when it started.
	Pod     *corev1.Pod
	metrics prometheus.Gatherer
}

// Metrics returns what it would serve now, whatever the faults of its node.
func (w *Writer) Metrics(ctx context.Context) lab.Metrics {
	page := httptest.NewRecorder()
	promhttp.HandlerFor(w.metrics, promhttp.HandlerOpts{}).ServeHTTP(page, httptest.NewRequestWithContext(ctx, http.MethodGet, "/metrics", nil))
	return lab.Metrics(page.Body.String())
}

func (w *Writer) hasRole(ctx context.Context, role string) bool {
	value, _ := w.Metrics(ctx).Value(fmt.Sprintf("holdfast_sentinel_role{role=%q}", role)) // Without the series it has none.
	return value == 1
}

func (s *Sentinel) register(w *Writer) (unregister func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writers[w.Pod.UID] = w
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.writers, w.Pod.UID)
	}
}

// Writers returns those that run, by their pods' names.
func (s *Sentinel) Writers() []*Writer {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.SortedFunc(maps.Values(s.writers), func(a, b *Writer) int { return strings.Compare(a.Pod.Name, b.Pod.Name) })
}

// Leader returns the writer that leads, or an error unless just one says so.
func (s *Sentinel) Leader(ctx context.Context) (*Writer, error) {
	leaders := slices.DeleteFunc(s.Writers(), func(w *Writer) bool { return !w.hasRole(ctx, "leader") })
	if len(leaders) != 1 {
		return nil, fmt.Errorf("%d writers lead", len(leaders))
	}
	return leaders[0], nil
}

// CheckAtRest returns nil if all writers run, one leads, each has an agent connected from every node, and
// the API server refuses the node controller a node that is Ready.
func (s *Sentinel) CheckAtRest(ctx context.Context) error {
	writers := s.Writers()
	if len(writers) != Replicas {
		return fmt.Errorf("%d of %d writers run", len(writers), Replicas)
	}
	if _, err := s.Leader(ctx); err != nil {
		return err
	}
	nodes, err := s.cluster.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		return err
	}
	for _, w := range writers {
		connected, err := w.Metrics(ctx).Value(`holdfast_sentinel_agents{state="connected"}`)
		if err != nil {
			return err
		}
		if int(connected) != len(nodes.Items) {
			return fmt.Errorf("%v of %d agents are connected to %s", connected, len(nodes.Items), w.Pod.Name)
		}
	}
	return s.checkRefused(ctx, nodes.Items[0].Name)
}

// checkRefused tries to mark a node as the node controller does, in a dry run.
func (s *Sentinel) checkRefused(ctx context.Context, node string) error {
	config := s.cluster.Config()
	config.Impersonate.UserName = serviceaccount.MakeUsername(metav1.NamespaceSystem, "node-controller")
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	mark := fmt.Appendf(nil, `{"status":{"conditions":[{"type":"Ready","status":"Unknown","lastTransitionTime":%q}]}}`, time.Now().Format(time.RFC3339))
	_, err = client.CoreV1().Nodes().Patch(ctx, node, types.StrategicMergePatchType, mark, metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}, "status")
	switch {
	case err == nil:
		return errors.New("the policy lets the node controller mark " + node)
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), wire.PolicyName):
		return nil
	}
	return err
}
