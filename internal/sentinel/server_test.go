package sentinel

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-k8s/holdfast/internal/daemon"
	"github.com/holdfast-k8s/holdfast/internal/daemon/election"
	"github.com/holdfast-k8s/holdfast/internal/kube/informer"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
	"github.com/holdfast-k8s/holdfast/internal/kube/witness"
	"github.com/holdfast-k8s/holdfast/internal/sentinel/wire"
)

func testConfig() Config {
	cfg := DefaultConfig()
	cfg.Pod, cfg.Grace = "writer", 10*time.Minute // No timeout ends a connection.
	return cfg
}

// reviewToken takes a token of the form account/pod/audience.
func reviewToken(req *http.Request) (runtime.Object, error) {
	review := &authenticationv1.TokenReview{}
	err := json.NewDecoder(req.Body).Decode(review)
	if claims := strings.Split(review.Spec.Token, "/"); len(claims) == 3 {
		review.Status = authenticationv1.TokenReviewStatus{Authenticated: true, Audiences: claims[2:], User: authenticationv1.UserInfo{
			Username: "system:serviceaccount:holdfast:" + claims[0],
			Extra:    map[string]authenticationv1.ExtraValue{podUIDExtra: claims[1:2]},
		}}
	}
	return review, err
}

const goodToken = "holdfast-sentinel-agent/agent/holdfast-sentinel"

// serve returns a writer that only serves agents, and knows the pod of goodToken.
func serve(t *testing.T) (*Writer, wire.Writer) {
	listener := kubetest.Must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	w := kubetest.Must(New(testConfig(), Network{Listener: listener}))
	kubetest.Must(w.Part(daemon.Runtime{
		Cluster: kubetest.Server(reviewToken).Config(), Registerer: prometheus.NewRegistry(),
		Elector: election.Unopposed(types.NamespacedName{Namespace: "holdfast", Name: wire.LeaseName}),
	}))
	w.caches.trackAgent(informer.Change[*corev1.Pod]{New: w.caches.trimPod(kubetest.Parse[corev1.Pod](`
metadata: {namespace: holdfast, uid: agent}
spec: {nodeName: a, serviceAccountName: holdfast-sentinel-agent, containers: [{ports: [{name: agent, containerPort: 9645}]}]}`))})
	w.agents.setMembers([]member{{node: "a", address: addressOf(0)}, {node: "b", address: addressOf(1)}})

	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	wg.Go(func() { w.serveAgents(logr.NewContext(t.Context(), logr.Discard())) })
	return w, wire.Writer{Address: netip.MustParseAddrPort(listener.Addr().String()), Key: w.key}
}

// recordedConn keeps what is written to it.
type recordedConn struct {
	net.Conn
	sent bytes.Buffer
}

func (c *recordedConn) Write(p []byte) (int, error) {
	c.sent.Write(p)
	return c.Conn.Write(p)
}

func connect(t *testing.T, to wire.Writer) (*wire.Conn, *recordedConn) {
	plain := &recordedConn{Conn: kubetest.Must(witness.Direct(context.Background(), "tcp", to.Address.String()))}
	t.Cleanup(func() { plain.Close() })
	return wire.NewConn(tls.Client(plain, to.TLS())), plain
}

func TestWriterRefusesWhatIsNotAnAgentsReport(t *testing.T) {
	hello := func(token string) string { return fmt.Sprintf("{\"token\":%q}\n", token) }
	report := fmt.Sprintf("{\"silent\":[%q]}\n", addressOf(1))
	for name, c := range map[string]struct{ send, reason string }{
		"no token":             {"{}\n" + report, "unauthenticated"},
		"a made-up token":      {hello("secret") + report, "unauthenticated"},
		"another account":      {hello("default/agent/holdfast-sentinel") + report, "unauthenticated"},
		"another audience":     {hello("holdfast-sentinel-agent/agent/kubernetes") + report, "unauthenticated"},
		"a pod that is gone":   {hello("holdfast-sentinel-agent/gone/holdfast-sentinel") + report, "unauthenticated"},
		"a long hello":         {hello(strings.Repeat("x", wire.MaxMessage)), "oversized"},
		"a long report":        {hello(goodToken) + strings.Repeat(" ", wire.MaxMessage) + report, "oversized"},
		"too many peers":       {hello(goodToken) + strings.Replace(report, "[", "["+strings.Repeat(`"198.18.0.1:9645",`, wire.MaxPeers), 1), "oversized"},
		"a report that is not": {hello(goodToken) + "{\"silent\":1}\n", "malformed"},
	} {
		t.Run(name, func(t *testing.T) {
			w, address := serve(t)
			conn, _ := connect(t, address)
			_, _ = io.WriteString(conn, c.send) // The writer may hang up before the end.
			_, _ = io.Copy(io.Discard, conn)
			eventually(t, "the refusal is counted", func() bool { return testutil.ToFloat64(w.metrics.refused.WithLabelValues(c.reason)) == 1 })
			if len(w.agents.silenceChanged) > 0 {
				t.Error("the report was believed")
			}
		})
	}
}

func TestWriterRefusesAReplay(t *testing.T) {
	w, address := serve(t)
	conn, plain := connect(t, address)
	report := func(silent ...netip.AddrPort) {
		t.Helper()
		if err := wire.Send(conn, wire.Report{Silent: silent}, time.Minute); err != nil {
			t.Fatal(err)
		}
		<-w.agents.silenceChanged
		if got := w.agents.observations().Silent["b"]; got != len(silent) {
			t.Fatalf("node b has %d reports, want %d", got, len(silent))
		}
	}
	if err := wire.Send(conn, wire.Hello{Token: goodToken}, time.Minute); err != nil {
		t.Fatal(err)
	}
	reportStart := plain.sent.Len()
	report(addressOf(1))
	recording := bytes.Clone(plain.sent.Bytes())
	report()

	_, second := connect(t, address)
	for replayed, to := range map[string]net.Conn{string(recording): second, string(recording[reportStart:]): plain} {
		_, _ = io.WriteString(to, replayed)
		_, _ = io.Copy(io.Discard, to) // until the writer hangs up
	}
	if len(w.agents.silenceChanged) > 0 {
		t.Error("the replay was believed")
	}
}

func TestTokenGoesOnlyToTheAnnouncedKey(t *testing.T) {
	_, address := serve(t)
	_, other := serve(t)
	address.Key = other.Key
	conn, _ := connect(t, address)
	if err := wire.Send(conn, wire.Hello{Token: goodToken}, time.Minute); !errors.Is(err, wire.ErrWrongKey) {
		t.Errorf("sending gave %v", err)
	}
}
