package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/gatewayapi"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

// Each replica reports its own address, so a status shows which one wrote it.
const (
	firstAddress, secondAddress = "127.0.0.2", "127.0.0.3"
	firstURL, secondURL         = "http://" + firstAddress, "http://" + secondAddress
)

// TestTwoReplicas is one sequence, in which each step starts from the last one's end.
func TestTwoReplicas(t *testing.T) {
	t.Parallel()
	r := newRig(t).inNamespace(t)
	backends := newBackends(t)
	first := r.startReplica("first", "--bind-address="+firstAddress)
	r.serve(backends...)
	second := r.startReplica("second", "--bind-address="+secondAddress)

	t.Log("Both serve, and only the leader writes.")
	awaitAnswers(t, secondURL, backends...)
	expectNoWrites(r, firstAddress)

	t.Log("A missing CRD costs one line of the log, and is used once it is installed.")
	r.InstallCRDs()
	r.policy("p", "", `sessionAffinity: {affinityType: CLIENT_IP}`, "Attached")
	log := labtest.ReadFile(t, first.LogPath())
	if lines := regexp.MustCompile(`.*tcproutes.*`).FindAllString(log, -1); len(lines) != 1 || !strings.Contains(lines[0], "Skipping") {
		t.Errorf("of TCPRoutes the log says %q", lines)
	}

	t.Log("The replicas agree on each client's endpoint.")
	labtest.Eventually(t, "the replicas to agree", checkAgreement)
	r.policy("p", "", `sessionAffinity: {affinityType: NONE}`, "Attached")

	t.Log("SIGTERM drains, and hands over.")
	r.endpoints(backends[0])
	awaitAnswers(t, firstURL, backends[0])
	finish := hold(t, firstURL)
	labtest.Must(t, first.Signal(syscall.SIGTERM))
	awaitRefused(t, firstAddress+":80")
	labtest.Eventually(t, "readiness to end and the other replica to write", func(ctx context.Context) error {
		if address := r.awaitProgrammed(); address != secondAddress || first.Ready(ctx) == nil {
			return fmt.Errorf("the address is %s, and readiness says %v", address, first.Ready(ctx) == nil)
		}
		return nil
	})
	close(backends[0].release)
	if answer, err := finish(); answer != backends[0].name || err != nil {
		t.Errorf("the open request got %q, %v", answer, err)
	}
	labtest.Must(t, first.Wait(t.Context()))

	t.Log("Without the API server the last table is served, also once the Lease is lost.")
	awaitAnswers(t, secondURL, backends[0])
	credentials, err := r.Cluster.ServiceAccount(t.Context(), gatewayapi.Namespace, "holdfast-gateway")
	labtest.Must(t, err)
	r.Cluster.StopAPIServer()
	labtest.Eventually(t, "leadership to end", func(ctx context.Context) error {
		labtest.Must(t, errors.Join(answeredBy(secondURL, backends[0])(ctx), second.Ready(ctx)))
		return checkNotLeading(ctx, second)
	})
	labtest.Must(t, errors.Join(answeredBy(secondURL, backends[0])(t.Context()), second.Ready(t.Context())))

	t.Log("A replica that is killed and started meanwhile serves its last table.")
	labtest.Must(t, second.Signal(syscall.SIGKILL))
	awaitRefused(t, secondAddress+":80")
	second, err = r.Cluster.Lab().StartReplica(t.Context(), "restarted", gatewayapi.Part(r.Cluster, labtest.Holdfast(t), credentials, "--bind-address="+secondAddress))
	labtest.Must(t, err)
	fromDisk := func(want float64) labtest.Check {
		return func(ctx context.Context) error {
			got, err := second.Metric(ctx, "serving_saved_table")
			return labtest.Expect(err, got == want, "serving_saved_table is %v", got)
		}
	}
	r.Now(answeredBy(secondURL, backends[0]), fromDisk(1))

	t.Log("With it back, changes count again.")
	labtest.Must(t, r.Cluster.StartAPIServer(t.Context()))
	r.route("web", "/moved")
	awaitStatus(t, secondURL, http.StatusNotFound)
	awaitAnswers(t, secondURL+"/moved", backends[0])
	r.Eventually("the metric to say so", fromDisk(0))
}

// expectNoWrites would catch a standby that writes, and a leader that rewrites.
func expectNoWrites(r *rig, address string) {
	r.Helper()
	var settled gatewayv1.Gateway
	r.Eventually("the route to be counted", func(ctx context.Context) error {
		if err := r.get(ctx, "main", &settled); err != nil || settled.Status.Listeners[0].AttachedRoutes == 1 {
			return err
		}
		return errors.New("it is not")
	})
	r.Throughout(2*time.Second, "the status to stay", func(ctx context.Context) error {
		var g gatewayv1.Gateway
		if err := r.get(ctx, "main", &g); err != nil {
			return err
		}
		if g.ResourceVersion != settled.ResourceVersion || g.Status.Addresses[0].Value != address {
			return fmt.Errorf("it is now %+v", g.Status)
		}
		return nil
	})
}

func checkAgreement(ctx context.Context) error {
	for range 20 {
		v := caller{from: newAddress()}
		one, firstErr := v.ask(ctx, firstURL)
		other, secondErr := v.ask(ctx, secondURL)
		if err := errors.Join(firstErr, secondErr); err != nil {
			return err
		}
		if one != other {
			return fmt.Errorf("%s goes to %s and to %s", v.from, one, other)
		}
	}
	return nil
}

func checkNotLeading(ctx context.Context, replica *lab.Replica) error {
	leading, err := replica.Metric(ctx, "leader")
	return labtest.Expect(err, leading == 0, "it still leads")
}
