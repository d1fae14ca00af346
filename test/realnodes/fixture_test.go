package realnodes

import (
	"context"
	"net"
	"net/http"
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

// A fixture is a cluster with a pod of the web Service on each worker.
type fixture struct {
	*labtest.Rig
	service *web.Service
}

func newFixture(t *testing.T, cluster *lab.Cluster, nodes lab.Nodes) fixture {
	r := &labtest.Rig{T: t, Cluster: cluster, Tenant: cluster, Nodes: nodes}
	return fixture{r, r.Serve()}
}

// run runs a subtest, beside its siblings.
func (r fixture) run(name string, test func(fixture)) {
	r.Run(name, func(t *testing.T) {
		t.Parallel()
		test(fixture{r.For(t), r.service})
	})
}

func (r fixture) pod(node string) *corev1.Pod {
	r.Helper()
	pods, err := web.Pods(r.Context(), r.Cluster)
	r.Must(err)
	if pods[node] == nil {
		r.Fatalf("%s has no web pod", node)
	}
	return pods[node]
}

// reported is what the API server has of a node's web pod.
func (r fixture) reported(node string, ready bool, restarts int32) labtest.Check {
	return func(ctx context.Context) error {
		pods, err := web.Pods(ctx, r.Cluster)
		if err != nil {
			return err
		}
		pod, c := pods[node], pods[node].Status.ContainerStatuses[0]
		return labtest.Expect(nil, lab.PodReady(pod) == ready && c.Ready == ready && c.RestartCount == restarts, "the pod on %s has the status %v", node, &pod.Status)
	}
}

// serving checks that so many workers are NotReady, and that just the others' pods are endpoints.
func (r fixture) serving(notReady int) labtest.Check {
	return labtest.All(r.NotReady(notReady), labtest.Endpoints(r.service, len(r.Nodes.Names())-notReady))
}

const answered, refused, silent = labtest.Answered, labtest.Refused, labtest.Silent

// silence is how long a connection must go without an answer to count as dropped.
const silence = 2 * time.Second

func podAddr(pod *corev1.Pod) string { return net.JoinHostPort(pod.Status.PodIP, "8080") }

func (r fixture) get(ctx context.Context, url string) (string, error) {
	client := &http.Client{Transport: &http.Transport{DialContext: r.Nodes.DialContext, DisableKeepAlives: true}, Timeout: 10 * time.Second}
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
