package sentinel

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	authenticationv1client "k8s.io/client-go/kubernetes/typed/authentication/v1"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/kube/throttle"
	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
	"github.com/holdfast-k8s/holdfast/internal/sentinel/wire"
)

const (
	// maxGreeting bounds the connections that have proved nothing yet.
	maxGreeting = 1024
	// reportInterval bounds the work that one agent can cause.
	reportInterval = 20 * time.Millisecond

	podUIDExtra = "authentication.kubernetes.io/pod-uid"
)

var errNotAnAgent = errors.New("its token is not that of an agent's pod")

type reviewer = authenticationv1client.TokenReviewInterface

func newReviewer(cluster *rest.Config) (reviewer, error) {
	cluster = throttle.Exempt(cluster)
	cluster.QPS, cluster.Burst = wire.JoinsPerSecond, wire.JoinsPerSecond
	client, err := authenticationv1client.NewForConfig(cluster)
	if err != nil {
		return nil, err
	}
	return client.TokenReviews(), nil
}

func (w *Writer) serveAgents(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	context.AfterFunc(ctx, func() { w.net.Listener.Close() })
	greeting, logErrors := make(chan struct{}, maxGreeting), rate.Sometimes{Interval: time.Minute}
	for {
		greeting <- struct{}{}
		conn, err := w.net.Listener.Accept()
		if err != nil {
			<-greeting
			if errors.Is(err, net.ErrClosed) || worker.Sleep(ctx, time.Second) != nil {
				return
			}
			continue
		}
		wg.Go(func() {
			err := w.serveAgent(ctx, wire.NewConn(tls.Server(conn, w.tls)), func() { <-greeting })
			_, notReviewed := errors.AsType[reviewError](err)
			if refused := w.metrics.countRefusal(err); (refused || notReviewed) && ctx.Err() == nil {
				logErrors.Do(func() { klog.FromContext(ctx).Error(err, "Closed an agent's connection", "from", conn.RemoteAddr()) })
			}
		})
	}
}

// serveAgent calls greeted once it knows what the connection is.
func (w *Writer) serveAgent(ctx context.Context, conn *wire.Conn, greeted func()) error {
	ctx, end := context.WithCancel(ctx)
	defer end()
	keepOpen := context.AfterFunc(ctx, func() { conn.Close() })

	hello, pod, err := w.greet(ctx, conn)
	greeted()
	switch {
	case err != nil:
		return err
	case hello.Relay:
		if keepOpen() {
			w.route.offer(conn.Conn)
		}
		return nil
	}

	s := w.agents.open(pod.UID, pod.Spec.NodeName, end)
	defer w.agents.close(s)
	period := w.cfg.period()
	var sending errgroup.Group
	sending.Go(func() error {
		defer end()
		for {
			if err := wire.Send(conn, w.agents.nextAssignment(s, time.Now()), period); err != nil {
				return err
			}
			if err := s.assignmentDue.Wait(ctx, period/2); err != nil {
				return err
			}
		}
	})
	err = w.receiveReports(ctx, conn, s)
	end()
	return errors.Join(err, sending.Wait())
}

func (w *Writer) receiveReports(ctx context.Context, conn *wire.Conn, s *session) error {
	for {
		report, err := wire.Receive[wire.Report](conn, 2*w.cfg.period())
		switch {
		case err != nil:
			return err
		case len(report.Silent) > wire.MaxPeers, len(report.Pods) > wire.MaxPods:
			return wire.ErrOversized
		case w.caches.agent(s.pod) == nil:
			return nil // Its pod has been deleted, and its token with it.
		}
		w.agents.receive(s, report, time.Now())
		if err := worker.Sleep(ctx, reportInterval); err != nil {
			return err
		}
	}
}

// reviewError means that the API server gave no verdict on a token.
type reviewError struct{ error }

// greet returns the agent's pod, unless the connection is a relay.
func (w *Writer) greet(ctx context.Context, conn *wire.Conn) (wire.Hello, *corev1.Pod, error) {
	timeout := w.cfg.period() / 2
	_ = conn.SetWriteDeadline(time.Now().Add(timeout)) // for the handshake
	hello, err := wire.Receive[wire.Hello](conn, timeout)
	switch {
	case err != nil, hello.Relay:
		return hello, nil, err
	case hello.Token == "":
		return hello, nil, errNotAnAgent
	}

	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	review, err := w.reviewer.Create(ctx, &authenticationv1.TokenReview{
		Spec: authenticationv1.TokenReviewSpec{Token: hello.Token, Audiences: []string{wire.Audience}},
	}, metav1.CreateOptions{})
	if err != nil {
		return hello, nil, reviewError{fmt.Errorf("review its token: %w", err)}
	}
	status := review.Status
	account := fmt.Sprintf("system:serviceaccount:%s:%s", w.caches.namespace, w.cfg.AgentAccount)
	if !status.Authenticated || status.User.Username != account || !slices.Contains(status.Audiences, wire.Audience) || len(status.User.Extra[podUIDExtra]) != 1 {
		return hello, nil, errNotAnAgent
	}
	if pod := w.caches.agent(types.UID(status.User.Extra[podUIDExtra][0])); pod != nil {
		return hello, pod, nil
	}
	return hello, nil, errNotAnAgent
}
