package agent

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
	"github.com/holdfast-k8s/holdfast/internal/sentinel/wire"
)

const period = wire.DefaultPeriod

var (
	writerAddress = netip.MustParseAddrPort("198.18.0.1:9646")
	peer          = netip.MustParseAddrPort("198.18.0.2:9645")
	firewalled    = netip.MustParseAddrPort("198.18.0.3:9645")
	ownPod        = netip.MustParseAddrPort("198.18.0.4:8080")
)

// state is what a test can change and see. Nothing dials its addresses.
type state struct {
	node string
	// The writer answers unless it is dead, and moves the expiry if it works.
	writerDead, writerWorks bool
	standsDown, apiAway     bool
	outcomes                map[netip.AddrPort]hold.Outcome // Any other address is silent.

	agents    int
	writtenAt time.Time // of the expiry

	requests int
	deleted  bool
	report   wire.Report
}

type world struct {
	tls *tls.Config
	key string
	mu  sync.Mutex
	state
}

// closedListener is one to which nobody connects.
type closedListener struct{ net.Listener }

func (closedListener) Accept() (net.Conn, error) { return nil, net.ErrClosed }
func (closedListener) Close() error              { return nil }

func start(t *testing.T) *world {
	w := join(t, func(*state) {})
	w.after(time.Minute, func(*state) {})
	return w
}

func join(t *testing.T, before func(*state)) *world {
	w := &world{state: state{node: "{}", writerWorks: true, outcomes: map[netip.AddrPort]hold.Outcome{peer: hold.Answered, ownPod: hold.Answered}}}
	before(&w.state)
	var err error
	if w.tls, w.key, err = wire.NewWriterTLS(); err != nil {
		t.Fatal(err)
	}
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	wg.Go(func() {
		err := Run(logr.NewContext(t.Context(), logr.Discard()), Config{
			Namespace: "holdfast", Node: "a", Cluster: kubetest.Server(w.serveAPI).Config(), Listener: closedListener{},
			Token: func() (string, error) { return "token", nil },
			Dial: func(ctx context.Context, _, address string) (net.Conn, error) {
				return w.dial(ctx, netip.MustParseAddrPort(address), func(conn net.Conn) { wg.Go(func() { w.serveAgent(t.Context(), conn) }) })
			},
		})
		if err != nil {
			t.Error(err)
		}
	})
	return w
}

// after makes a change, lets time pass, and returns the state.
func (w *world) after(d time.Duration, change func(*state)) state {
	w.mu.Lock()
	change(&w.state)
	w.mu.Unlock()
	time.Sleep(d)
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.state
}

func (w *world) serveAPI(req *http.Request) (runtime.Object, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.requests++
	switch {
	case w.apiAway:
		return nil, errors.New("no route")
	case strings.Contains(req.URL.Path, "/nodes/"):
		return kubetest.Parse[corev1.Node](w.node), nil
	case w.deleted:
		return nil, apierrors.NewNotFound(corev1.Resource("serviceaccounts"), wire.ParameterName)
	}
	w.deleted = req.Method == http.MethodDelete
	name, value := wire.Writer{Pod: "writer", Address: writerAddress, Key: w.key}.Annotation()
	annotations := map[string]string{name: value, wire.ExpiresAnnotation: "2030-01-01T00:00:00Z"}
	if w.writerWorks {
		annotations[wire.ExpiresAnnotation] = time.Now().Format(time.RFC3339)
	}
	if w.standsDown {
		delete(annotations, wire.ExpiresAnnotation)
	}
	written := metav1.ManagedFieldsEntry{
		Operation: metav1.ManagedFieldsOperationUpdate, Time: &metav1.Time{Time: w.writtenAt},
		FieldsV1: metav1.NewFieldsV1(`{"f:metadata":{"f:annotations":{"f:holdfast.dev/expires":{}}}}`),
	}
	return &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: wire.ParameterName, Annotations: annotations, ManagedFields: []metav1.ManagedFieldsEntry{written}}}, nil
}

func (w *world) dial(ctx context.Context, address netip.AddrPort, serve func(net.Conn)) (net.Conn, error) {
	w.mu.Lock()
	outcome, toWriter := w.outcomes[address], address == writerAddress && !w.writerDead
	w.mu.Unlock()
	conn, other := net.Pipe()
	switch {
	case toWriter:
		serve(other)
		return conn, nil
	case outcome == hold.Answered:
		return conn, nil
	case outcome == hold.Refused:
		return nil, syscall.ECONNREFUSED
	}
	<-ctx.Done()
	return nil, ctx.Err()
}

func (w *world) serveAgent(ctx context.Context, plain net.Conn) {
	var wg sync.WaitGroup
	defer wg.Wait()
	defer plain.Close()
	conn := wire.NewConn(tls.Server(plain, w.tls))
	if hello, err := wire.Receive[wire.Hello](conn, period); err != nil || hello.Relay {
		return
	}
	wg.Go(func() {
		for {
			report, err := wire.Receive[wire.Report](conn, time.Hour)
			if err != nil {
				return
			}
			w.mu.Lock()
			w.report = report
			w.mu.Unlock()
		}
	})
	for {
		w.mu.Lock()
		dead, assignment := w.writerDead, wire.Assignment{Period: period, Agents: w.agents, Working: w.writerWorks, Peers: []netip.AddrPort{peer, firewalled}, Pods: []netip.AddrPort{ownPod}}
		w.mu.Unlock()
		if !dead && wire.Send(conn, assignment, period) != nil || worker.Sleep(ctx, period/2) != nil {
			return
		}
	}
}

func TestAgentReportsWhatHasStoppedAnswering(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := start(t)
		requests := w.after(0, func(*state) {}).requests
		for _, step := range []struct {
			outcome hold.Outcome
			silent  []netip.AddrPort
		}{{hold.Refused, nil}, {hold.Silent, []netip.AddrPort{peer}}, {hold.Answered, nil}} {
			s := w.after(2*hold.ProbeTimeout(period), func(s *state) { s.outcomes[peer], s.outcomes[ownPod] = step.outcome, step.outcome })
			if !slices.Equal(s.report.Silent, step.silent) || s.report.Pods[ownPod] != step.outcome {
				t.Errorf("when both are %v, it reports %+v", step.outcome, s.report)
			}
		}
		if s := w.after(time.Hour/6, func(*state) {}); s.requests != requests {
			t.Errorf("it made %d requests while a writer worked", s.requests-requests)
		}
	})
}

func TestAgentEndsAHoldThatNoWriterKeeps(t *testing.T) {
	const (
		grace        = 5 * period
		never        = 10 * time.Minute
		controlPlane = `{metadata: {labels: {node-role.kubernetes.io/control-plane: ""}}, spec: {taints: [{key: control-plane, effect: NoSchedule}]}}`
	)
	die := func(s *state) { s.writerDead, s.writerWorks = true, false }
	for name, c := range map[string]struct {
		change      func(*state)
		stays, goes time.Duration
	}{
		"all writers die":                 {die, goneAfter * period, grace * 4 / 5},
		"they answer, and do not work":    {func(s *state) { s.writerWorks = false }, stuckAfter * period, (stuckAfter + 2) * period},
		"they work, and are out of reach": {func(s *state) { s.writerDead = true }, never, 0},
		"this node is cut off too":        {func(s *state) { die(s); s.apiAway = true }, never, 0},
		"this is a control-plane node":    {func(s *state) { die(s); s.node = controlPlane }, never, 0},
		"the policy holds nothing":        {func(s *state) { die(s); s.standsDown = true }, never, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			w := start(t)
			if w.after(c.stays, c.change).deleted {
				t.Errorf("when %s, the hold has ended within %v", name, c.stays)
			}
			if c.goes > 0 && !w.after(c.goes-c.stays, func(*state) {}).deleted {
				t.Errorf("when %s, the hold stands after %v", name, c.goes)
			}
		})
	}
}

func TestTimeWithoutTheAPIServerDoesNotCountAgainstTheWriters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := start(t)
		w.after(period*2, func(s *state) { s.writerWorks = false })
		w.after(10*time.Minute, func(s *state) { s.apiAway = true })
		if s := w.after(stuckAfter*period, func(s *state) { s.apiAway = false }); s.deleted || !s.report.Connected {
			t.Errorf("it must give them time, and say that it can relay: deleted is %v, and the report %+v", s.deleted, s.report)
		}
	})
}

func TestAgentsOfALargeClusterSpareAnAPIServerThatIsAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := start(t)
		before := w.after(period, func(s *state) { s.agents = 5000 }).requests
		requests := w.after(time.Hour, func(s *state) { s.writerWorks, s.apiAway = false, true }).requests - before
		if perSecond := float64(5000*requests) / time.Hour.Seconds(); perSecond == 0 || perSecond > 100 {
			t.Errorf("5,000 such agents make %.0f requests a second", perSecond)
		}
	})
}

func TestANewNodeEndsTheHoldOfLongDeadWritersSooner(t *testing.T) {
	for _, c := range []struct {
		silentFor  time.Duration
		dead, ends bool
	}{{time.Minute, true, true}, {period, true, false}, {time.Minute, false, false}} {
		synctest.Test(t, func(t *testing.T) {
			w := join(t, func(s *state) { s.writerWorks, s.writerDead, s.writtenAt = false, c.dead, time.Now().Add(-c.silentFor) })
			if ended := w.after(period*3/2, func(*state) {}).deleted; ended != c.ends {
				t.Errorf("in the case %+v, ended is %v", c, ended)
			}
		})
	}
}
