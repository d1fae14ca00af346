package realnodes

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/gatewayapi"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/realnodes"
)

// TestRealGatewayInAMeltdown runs the stock controller manager, and no part of holdfast but the gateway.
func TestRealGatewayInAMeltdown(t *testing.T) {
	labtest.NeedNamespace(t)
	t.Parallel()
	const grace = 8 * renewal
	r := startFixtureWithGrace(t, realnodes.Real, 3, grace)
	r.Must(gatewayapi.InstallCRDs(t.Context(), r.Cluster, "gatewayclasses", "gateways", "httproutes"))
	start := func(address string) string {
		_, err := gatewayapi.Start(starting(t), r.Cluster, labtest.Holdfast(t), "gateway-"+address, "--bind-address="+address)
		r.Must(err)
		return "http://" + address
	}
	r.ApplyFile("testdata/gateway.yaml")
	url := start("127.0.0.2")
	r.Must(r.Nodes.FailReadiness(t.Context(), r.pod("node-2"), true))
	ready := []string{r.pod("node-0").Name + "\n", r.pod("node-1").Name + "\n"}
	r.Eventually("only the ready pods to answer", labtest.Endpoints(r.service, 2), answeredOnlyBy(url, ready))

	var rounds atomic.Int64
	ctx, stop := context.WithCancel(t.Context())
	var client sync.WaitGroup
	defer client.Wait()
	defer stop()
	client.Go(func() {
		for lab.Sleep(ctx, 50*time.Millisecond) {
			if err := answeredOnlyBy(url, ready)(t.Context()); err != nil {
				t.Errorf("the client: %v", err)
			}
			rounds.Add(1)
		}
	})

	r.CutAll()
	cut := time.Now()
	labtest.Within(t, grace+labtest.Patience, "the meltdown", labtest.All(r.NotReady(3), labtest.Endpoints(r.service, 0)))
	r.Eventually("a replica that starts now to serve as well", answeredOnlyBy(start("127.0.0.3"), ready))
	r.Throughout(max(aWhile, 2*grace-time.Since(cut)), "the meltdown to last", labtest.Endpoints(r.service, 0))
	r.HealAll()
	labtest.Within(t, 2*time.Minute, "the pods to be reported", labtest.All(r.NotReady(0), labtest.Endpoints(r.service, 2)))
	t.Logf("the client has sent %d requests", rounds.Load()*requestsInARound)
}

const requestsInARound = 6

func answeredOnlyBy(url string, pods []string) labtest.Check {
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: labtest.Patience}
	return func(ctx context.Context) error {
		for range requestsInARound {
			if answer, err := lab.Send(ctx, client, http.MethodGet, url); err != nil || !slices.Contains(pods, answer) {
				return labtest.Expect(err, false, "%q has answered", answer)
			}
		}
		return nil
	}
}
