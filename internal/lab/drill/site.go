package drill

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/web"
)

// A site is a cluster whose nodes take faults. Each fault changes its promises first.
type site struct {
	*progress
	*lab.Cluster
	nodes     lab.Nodes
	client    *http.Client
	allowance allowance
	// lastConnected, unless it is empty, is a node without which no endpoint can be removed in a total cut.
	lastConnected string

	mu sync.Mutex // held across a read, so that it is judged by the promises of its time
	promises
	// off are the nodes that heal has to power on.
	off []string
}

// newSite deploys the web Service.
func newSite(ctx context.Context, j *progress, cluster *lab.Cluster, nodes lab.Nodes) (*site, error) {
	s := &site{progress: j, Cluster: cluster, nodes: nodes, client: web.NewHTTPClient(nodes)}
	if _, err := web.Deploy(ctx, cluster, nodes, nodeCount); err != nil {
		return nil, err
	}
	return s, s.awaitWhole(ctx)
}

func (s *site) inspect(ctx context.Context, f func(view) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	v, err := readView(ctx, s.Cluster)
	if err == nil {
		err = f(v)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", s.Name, err)
	}
	return nil
}

func (s *site) promise(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

// check also sends a request to each listed endpoint that is not known to be dead.
func (s *site) check(ctx context.Context) error {
	var listed []object
	err := s.inspect(ctx, func(v view) error {
		// On a busy machine, a restart can hide the leases for longer than the grace.
		if s.allowance.restarting() {
			s.faulty.Insert(s.nodes.Names()...)
		}
		listed = slices.DeleteFunc(v.list(endpointKind), func(o object) bool { return s.dead[o] != nil })
		return s.keptIn(v)
	})
	if err != nil {
		return err
	}
	for _, o := range listed {
		if _, err = lab.Send(ctx, s.client, http.MethodGet, "http://"+o.name); err == nil {
			s.count(answers)
			continue
		}
		var diedSince bool
		if s.promise(func() { diedSince = s.dead[o] != nil }); !diedSince {
			return fmt.Errorf("%s: a request to %v: %w", s.Name, o, err)
		}
	}
	return nil
}

// A failure is how kubelets lose their API server.
type failure string

const (
	refused    failure = "are refused"
	unanswered failure = "get no answer"
)

func (s *site) cut(how failure, nodes ...string) error {
	s.promise(func() { s.faulty.Insert(nodes...) })
	s.printf("%s: the kubelets of %s %s", s.Name, describe(nodes), how)
	if how == unanswered {
		return s.nodes.Hang(nodes...)
	}
	return s.nodes.Cut(nodes...)
}

// excuse lets the nodes be marked.
func (s *site) excuse(nodes ...string) {
	s.promise(func() {
		s.faulty.Insert(nodes...)
		s.excused.Insert(nodes...)
	})
}

// expectDead lets the nodes' endpoints fail requests for so long. Calling it again sets a new limit.
func (s *site) expectDead(limit time.Duration, nodes ...string) {
	s.excuse(nodes...)
	s.promise(func() {
		for _, o := range s.whole.endpointsOn(nodes) {
			s.dead[o] = s.allowance.deadline(limit)
		}
	})
}

func (s *site) kill(limit time.Duration, nodes ...string) error {
	s.expectDead(limit, nodes...)
	s.printf("%s: the power goes off for %s", s.Name, describe(nodes))
	s.count(deaths)
	s.promise(func() { s.off = append(s.off, nodes...) })
	return s.nodes.Kill(nodes...)
}

func (s *site) reboot(limit time.Duration, nodes ...string) error {
	s.expectDead(limit, nodes...)
	s.printf("%s: a reboot of %s", s.Name, describe(nodes))
	s.count(reboots)
	return s.nodes.Reboot(nodes...)
}

// refuse makes the pods of a node refuse connections until their endpoints have gone, and returns
// when those are back.
func (s *site) refuse(ctx context.Context, node string) error {
	var pods *corev1.PodList
	err := await(ctx, timeout, "the pods of "+node, func(ctx context.Context) (err error) {
		pods, err = s.Client.CoreV1().Pods(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{LabelSelector: "app=" + web.Name, FieldSelector: "spec.nodeName=" + node})
		return err
	})
	if err != nil {
		return err
	}
	set := func(refuse bool) (err error) {
		for i := range pods.Items {
			err = errors.Join(err, s.nodes.RefuseConnections(ctx, &pods.Items[i], refuse))
		}
		return err
	}
	s.expectDead(stockTime, node)
	s.printf("%s: the pods of %s refuse connections", s.Name, node)
	s.count(refusals)
	if err := set(true); err != nil {
		return err
	}
	if err := s.awaitGone(ctx, stockTime, node); err != nil {
		return err
	}
	s.printf("%s: the pods of %s answer again", s.Name, node)
	s.expectDead(never, node)
	if err := set(false); err != nil {
		return err
	}
	s.promise(func() { maps.DeleteFunc(s.dead, func(o object, _ func() bool) bool { return o.node == node }) })
	return s.awaitView(ctx, stockTime, "the endpoints of "+node+" to return", func(v view) bool { return len(v.endpointsOn([]string{node})) == len(pods.Items) })
}

func (s *site) awaitGone(ctx context.Context, limit time.Duration, nodes ...string) error {
	start := time.Now()
	err := s.awaitView(ctx, limit, "the endpoints of "+describe(nodes)+" to go", func(v view) bool { return len(v.endpointsOn(nodes)) == 0 })
	if err == nil {
		s.printf("%s: the endpoints of %s have gone after %v", s.Name, describe(nodes), time.Since(start).Round(time.Second))
	}
	return err
}

// awaitView waits for limit, and for the allowance.
func (s *site) awaitView(ctx context.Context, limit time.Duration, what string, reached func(view) bool) error {
	for overdue := s.allowance.deadline(limit); lab.Sleep(ctx, time.Second/2); {
		late := overdue()
		switch v, err := readView(ctx, s.Cluster); {
		case err != nil: // The site's check fails if this lasts.
		case reached(v):
			return nil
		case late:
			return fmt.Errorf("%s: waited %v, and the time that other faults took, for %s", s.Name, limit, what)
		}
	}
	return context.Cause(ctx)
}

// heal ends every fault, and returns when each kubelet has renewed its lease.
func (s *site) heal(ctx context.Context) error {
	s.printf("%s: the nodes are healed", s.Name)
	s.count(outages)
	var off []string
	s.promise(func() { off, s.off = s.off, nil })
	if err := errors.Join(s.nodes.Heal(s.nodes.Names()...), s.nodes.Reboot(off...)); err != nil {
		return err
	}
	return s.awaitRenewals(ctx)
}

// awaitWhole ends the excuses, once nothing is left of an outage.
func (s *site) awaitWhole(ctx context.Context) error {
	return await(ctx, releaseTimeout, "the end of the outage", func(ctx context.Context) error {
		return s.inspect(ctx, func(v view) error {
			if err := errors.Join(v.checkWhole(), s.keptIn(v)); err != nil {
				return err
			}
			for o := range s.dead {
				// After a reboot, the old address is listed until the kubelet has reported.
				if _, listed := v.ready[o]; listed {
					if _, err := lab.Send(ctx, s.client, http.MethodGet, "http://"+o.name); err != nil {
						return err
					}
				}
			}
			s.promises = newPromises(v)
			return nil
		})
	})
}

// awaitRenewals returns when each kubelet that has no fault has renewed its lease.
func (s *site) awaitRenewals(ctx context.Context) error {
	since := time.Now()
	return await(ctx, timeout, "the kubelets of "+s.Name, func(ctx context.Context) error {
		leases, err := s.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease).List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		silent := s.nodes.CutOff()
		s.promise(func() { silent = append(silent, s.off...) })
		for _, lease := range leases.Items {
			if lease.Spec.RenewTime.Time.Before(since) && !slices.Contains(silent, lease.Name) {
				return fmt.Errorf("%s has not renewed", lease.Name)
			}
		}
		return nil
	})
}

func describe(nodes []string) string {
	if len(nodes) == nodeCount {
		return "all nodes"
	}
	return strings.Join(slices.Sorted(slices.Values(nodes)), ", ")
}
