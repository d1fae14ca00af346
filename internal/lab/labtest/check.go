package labtest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/host"
	"github.com/holdfast-k8s/holdfast/internal/lab/web"
)

// A Check returns nil if something is so, and otherwise says what it found.
type Check = func(context.Context) error

// All checks that each of the checks passes.
func All(checks ...Check) Check {
	return func(ctx context.Context) (err error) {
		for _, check := range checks {
			err = errors.Join(err, check(ctx))
		}
		return err
	}
}

// Expect is the result of a check that has read something: the error of the read if there
// is one, and otherwise the message unless ok.
func Expect(err error, ok bool, format string, args ...any) error {
	if err != nil || ok {
		return err
	}
	return fmt.Errorf(format, args...)
}

// How an attempt to connect ends.
const (
	Answered = "answered"
	Refused  = "refused"
	Silent   = "silent"
)

// Dials checks how an attempt to connect ends. It takes a second to find an address Silent.
func Dials(dial func(context.Context, string, string) (net.Conn, error), addr, want string) Check {
	return func(ctx context.Context) error {
		limit := 10 * time.Second
		if want == Silent {
			limit = time.Second
		}
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		conn, err := dial(ctx, "tcp", addr)
		got := fmt.Sprint(err)
		switch {
		case err == nil:
			got = Answered
			conn.Close()
		case errors.Is(err, syscall.ECONNREFUSED):
			got = Refused
		case os.IsTimeout(err):
			got = Silent
		}
		return Expect(nil, got == want, "%s is %s, want %s", addr, got, want)
	}
}

// Logged checks that the log of a process has a text.
func Logged(p *lab.Process, text string) Check { return LoggedTimes(p, text, 1) }

// LoggedTimes checks that the log has it at least that often.
func LoggedTimes(p *lab.Process, text string, times int) Check {
	return func(context.Context) error {
		log, err := os.ReadFile(p.LogPath())
		n := strings.Count(string(log), text)
		return Expect(err, n >= times, "the log has %q %d times, want %d", text, n, times)
	}
}

// HasEvent checks for an Event that matches a field selector and has text in its message.
func (r *Rig) HasEvent(namespace, selector, text string) Check {
	return func(ctx context.Context) error {
		events, err := r.Cluster.Client.CoreV1().Events(namespace).List(ctx, metav1.ListOptions{FieldSelector: selector})
		var seen []string
		for _, e := range events.Items {
			if strings.Contains(e.Message, text) {
				return nil
			}
			seen = append(seen, e.Message)
		}
		return errors.Join(err, fmt.Errorf("the Events with %s say %q, want %q", selector, seen, text))
	}
}

// NotReady checks how many of the tenant's nodes are NotReady.
func (r *Rig) NotReady(want int) Check {
	return func(ctx context.Context) error {
		_, notReady, err := r.Tenant.ReadyNodes(ctx)
		return Expect(err, len(notReady) == want, "the nodes %q are NotReady, want %d", notReady, want)
	}
}

// ScaledTo checks the replicas of each Deployment of the control plane in a namespace.
func (r *Rig) ScaledTo(namespace string, want int32) Check {
	return func(ctx context.Context) error {
		for _, name := range (host.ControlPlane{}).Deployments() {
			d, err := r.Cluster.Client.AppsV1().Deployments(namespace).Get(ctx, name, metav1.GetOptions{})
			if err != nil {
				return err
			} else if *d.Spec.Replicas != want {
				return fmt.Errorf("%s has %d replicas", name, *d.Spec.Replicas)
			}
		}
		return nil
	}
}

// Serve gives each node a pod of a Service.
func (r *Rig) Serve() *web.Service {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), Patience)
	defer cancel()
	service, err := web.Deploy(ctx, r.Tenant, r.Nodes, len(r.Nodes.Names()))
	r.Must(err)
	return service
}

// Endpoints checks how many ready endpoints a Service has.
func Endpoints(service *web.Service, want int) Check {
	return func(context.Context) error {
		got := service.Endpoints()
		return Expect(nil, len(got) == want, "the endpoints are %q, want %d", got, want)
	}
}
