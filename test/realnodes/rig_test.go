package realnodes

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/web"
)

// startTime is for a cluster to start while others do.
const startTime = 5 * time.Minute

func TestMain(m *testing.M) { labtest.MainOnRealNodes(m) }

func starting(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), startTime)
	t.Cleanup(cancel)
	return ctx
}

// A rig is a cluster with a pod of the web Service on each worker.
type rig struct {
	*lab.Cluster
	nodes   lab.Nodes
	service *web.Service
}

func newRig(t *testing.T, cluster *lab.Cluster, nodes lab.Nodes) rig {
	t.Helper()
	service, err := web.Deploy(starting(t), cluster, nodes, len(nodes.Names()))
	labtest.Must(t, err)
	return rig{cluster, nodes, service}
}

func (r rig) pod(t *testing.T, node string) *corev1.Pod {
	t.Helper()
	pods, err := web.Pods(t.Context(), r.Cluster)
	labtest.Must(t, err)
	if pods[node] == nil {
		t.Fatalf("%s has no web pod", node)
	}
	return pods[node]
}

// A check is a condition to wait for, or to see hold.
type check = func(context.Context) error

func all(checks ...check) check {
	return func(ctx context.Context) (err error) {
		for _, c := range checks {
			err = errors.Join(err, c(ctx))
		}
		return err
	}
}

// reported is what the API server has of a node's web pod.
func (r rig) reported(node string, ready bool, restarts int32) check {
	return func(ctx context.Context) error {
		pods, err := web.Pods(ctx, r.Cluster)
		if err != nil {
			return err
		}
		if s := pods[node].Status.ContainerStatuses[0]; s.Ready != ready || s.RestartCount != restarts {
			return fmt.Errorf("the pod on %s has ready: %v and %d restarts", node, s.Ready, s.RestartCount)
		}
		return nil
	}
}

func (r rig) notReady(want ...string) check {
	return func(ctx context.Context) error {
		_, got, err := r.ReadyNodes(ctx)
		if err == nil && !slices.Equal(got, want) {
			return fmt.Errorf("the nodes that are not Ready are %q", got)
		}
		return err
	}
}

func (r rig) endpoints(want int) check {
	return func(context.Context) error {
		if got := r.service.Endpoints(); len(got) != want {
			return fmt.Errorf("the ready endpoints are %q", got)
		}
		return nil
	}
}

// How a connection attempt ends.
const answered, refused, silent = "answered", "refused", "silent"

// silence is how long an attempt must go without an answer to count as dropped.
const silence = 2 * time.Second

type dialer = func(ctx context.Context, network, address string) (net.Conn, error)

func dials(dial dialer, addr, want string) check {
	return func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, silence)
		defer cancel()
		got := answered
		switch conn, err := dial(ctx, "tcp", addr); {
		case err == nil:
			conn.Close()
		case errors.Is(err, syscall.ECONNREFUSED):
			got = refused
		case os.IsTimeout(err):
			got = silent
		default:
			return err
		}
		if got != want {
			return fmt.Errorf("%s is %s, and not %s", addr, got, want)
		}
		return nil
	}
}

func podAddr(pod *corev1.Pod) string { return net.JoinHostPort(pod.Status.PodIP, "8080") }

func (r rig) get(ctx context.Context, url string) (string, error) {
	client := &http.Client{Transport: &http.Transport{DialContext: r.nodes.DialContext, DisableKeepAlives: true}, Timeout: 10 * time.Second}
	return lab.Send(ctx, client, http.MethodGet, url)
}

// expectNoLoss stops a client.
func expectNoLoss(t *testing.T, client web.Client) {
	t.Helper()
	labtest.Must(t, client.Stop(t.Context()))
	counts, err := client.Counts(t.Context())
	labtest.Must(t, err)
	if t.Logf("%d of %d requests failed", counts.Failed, counts.Sent); counts.Failed > 0 || counts.Sent == 0 {
		t.Fail()
	}
}
