package realnodes

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/utils/ptr"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/web"
	"github.com/holdfast-k8s/holdfast/internal/sentinel/wire"
)

const (
	// SentinelNamespace is the release's. It enforces the restricted Pod Security Standard.
	SentinelNamespace = "holdfast-system"

	sentinelRelease = "holdfast"
	metricsPort     = "9643"
)

// A Sentinel is the chart's, installed with Helm.
type Sentinel struct {
	cluster *Kubeadm
	chart   string
}

// InstallSentinel installs the chart with sentinel.enabled=true, the lab's image, and any
// more values as helm's --set takes them. It returns when [Sentinel.Check] passes.
func (k *Kubeadm) InstallSentinel(ctx context.Context, values ...string) (*Sentinel, error) {
	chart, err := BuildRelease(ctx, k.Lab())
	if err != nil {
		return nil, err
	}
	restricted := corev1ac.Namespace(SentinelNamespace).WithLabels(map[string]string{"pod-security.kubernetes.io/enforce": "restricted"})
	if _, err := k.Client.CoreV1().Namespaces().Apply(ctx, restricted, lab.ApplyOptions); err != nil {
		return nil, err
	}
	s := &Sentinel{cluster: k, chart: chart}
	return s, s.roll(ctx, []string{"install"}, append([]string{"image.repository=" + ReleaseRepository, "sentinel.enabled=true"}, values...))
}

// Upgrade changes some values, and returns when Helm has seen the rollouts end and Check passes.
func (s *Sentinel) Upgrade(ctx context.Context, values ...string) error {
	return s.roll(ctx, []string{"upgrade", "--reuse-values"}, values)
}

func (s *Sentinel) roll(ctx context.Context, command, values []string) error {
	_, err := s.cluster.Helm(ctx, append(command, sentinelRelease, s.chart, "--namespace="+SentinelNamespace, "--wait", "--set="+strings.Join(values, ","))...)
	if err != nil {
		return err
	}
	return lab.Await(ctx, "the sentinel", s.Check)
}

// Uninstall returns when Helm does.
func (s *Sentinel) Uninstall(ctx context.Context) error {
	_, err := s.cluster.Helm(ctx, "uninstall", sentinelRelease, "--namespace="+SentinelNamespace)
	return err
}

// Agents returns the agents' pods.
func (s *Sentinel) Agents(ctx context.Context) ([]corev1.Pod, error) {
	return s.pods(ctx, "sentinel-agent")
}

// Writers returns the writers' pods.
func (s *Sentinel) Writers(ctx context.Context) ([]corev1.Pod, error) { return s.pods(ctx, "sentinel") }

func (s *Sentinel) pods(ctx context.Context, component string) ([]corev1.Pod, error) {
	list, err := s.cluster.Client.CoreV1().Pods(SentinelNamespace).List(ctx, metav1.ListOptions{LabelSelector: "app.kubernetes.io/component=" + component})
	return list.Items, err
}

// Leader returns the pod of the writer that holds the Lease.
func (s *Sentinel) Leader(ctx context.Context) (*corev1.Pod, error) {
	lease, err := s.cluster.Client.CoordinationV1().Leases(SentinelNamespace).Get(ctx, wire.LeaseName, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	name, _, _ := strings.Cut(ptr.Deref(lease.Spec.HolderIdentity, ""), "_")
	if name == "" {
		return nil, errors.New("no writer leads")
	}
	return s.cluster.Client.CoreV1().Pods(SentinelNamespace).Get(ctx, name, metav1.GetOptions{})
}

// LeaderMetric returns the leading writer's value of holdfast_sentinel_SERIES, as
// [lab.Metrics.Value] finds it.
func (s *Sentinel) LeaderMetric(ctx context.Context, series string) (float64, error) {
	leader, err := s.Leader(ctx)
	if err != nil {
		return 0, err
	}
	page, err := lab.Send(ctx, web.NewHTTPClient(s.cluster.Nodes), http.MethodGet, "http://"+net.JoinHostPort(leader.Status.PodIP, metricsPort)+"/metrics")
	if err != nil {
		return 0, err
	}
	return lab.Metrics(page).Value("holdfast_sentinel_" + series)
}

// Check returns nil if all the sentinel's pods are ready, each node's agent is connected to
// the leader, and the policy is in force.
func (s *Sentinel) Check(ctx context.Context) error {
	agents, agentsErr := s.Agents(ctx)
	writers, writersErr := s.Writers(ctx)
	if err := errors.Join(agentsErr, writersErr); err != nil {
		return err
	}
	for _, pod := range slices.Concat(agents, writers) {
		if !lab.PodReady(&pod) {
			return fmt.Errorf("pod %s is not ready", pod.Name)
		}
	}
	connected, connectedErr := s.LeaderMetric(ctx, `agents{state="connected"}`)
	expiry, expiryErr := s.LeaderMetric(ctx, "policy_expiry_timestamp_seconds")
	switch nodes := len(s.cluster.Nodes.names) + 1; {
	case connectedErr != nil || expiryErr != nil:
		return errors.Join(connectedErr, expiryErr)
	case int(connected) != nodes:
		return fmt.Errorf("%v agents are connected, of %d nodes", connected, nodes)
	case expiry == 0:
		return errors.New("the policy holds nothing")
	}
	return nil
}

// WithoutLeader returns the workers that do not run the leading writer.
func (s *Sentinel) WithoutLeader(ctx context.Context) ([]string, error) {
	leader, err := s.Leader(ctx)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(s.cluster.Nodes.Names(), func(name string) bool { return name == leader.Spec.NodeName }), nil
}
