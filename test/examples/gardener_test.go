package examples

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/holdfast-k8s/holdfast/internal/lab/host"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/seed"
	"github.com/holdfast-k8s/holdfast/internal/lab/weeds"
)

const shoot = "shoot--a--b"

func gardener(r *rig) {
	s, err := seed.Install(r.Context(), r.Host)
	r.Must(err)
	plane := host.ControlPlane{Namespace: shoot}
	_, err = s.AddShoot(r.Context(), seed.ShootOptions{ControlPlane: plane, Kubeconfig: r.ProbeCredentials().Kubeconfig(), Nodes: r.Nodes.Names()})
	r.Must(err)
	held := map[string]string{}
	for _, name := range plane.Deployments() {
		held[deploymentPath(shoot, name)] = atZero
	}
	r.outage("gardener", s.Prober, held)
}

func gardenerWeeder(r *rig) {
	r.Must(r.Cluster.EnsureNamespace(r.Context(), shoot))
	workload := weeds.Workload{Client: r.Cluster.Client, Namespace: shoot}
	for _, role := range []string{"apiserver", "main", "scheduler"} {
		r.Must(workload.CreatePod(r.Context(), role, map[string]string{"gardener.cloud/role": "controlplane", "role": role}, weeds.CrashLooping))
	}
	creds, err := r.Cluster.User(r.Context(), "weeder", weeds.Grants(seed.Namespace, weeds.EndpointSlices)...)
	r.Must(err)
	r.start("weeder", "gardener/weeder.yaml", creds, "--enable-leader-election=true")

	recovers := func(service string, left ...string) {
		r.Must(workload.SetReady(r.Context(), service, true))
		r.Eventually("the pods that need "+service+" to go", func(ctx context.Context) error {
			if pods, err := workload.Pods(ctx); !slices.Equal(pods, left) {
				return fmt.Errorf("the pods are %q, error %w", pods, err)
			}
			return nil
		})
	}
	recovers("etcd-main-client", "main", "scheduler")
	recovers("kube-apiserver", "main")
}

// gardenerMonitoring follows the selectors from Prometheus to the pods, as Gardener
// labels them. The lab has no operator or network plugin that would.
func gardenerMonitoring(r *rig) {
	r.Must(r.Cluster.EnsureNamespace(r.Context(), seed.Namespace))
	r.ApplyFile(r.example("gardener/monitoring.yaml"))
	r.ApplyFile(r.example("gardener/alerts.yaml"))
	const api = "/apis/monitoring.coreos.com/v1/namespaces/garden/"

	var monitor struct {
		Metadata metav1.ObjectMeta
		Spec     struct {
			Selector  metav1.LabelSelector
			Endpoints []struct{ Port string }
		}
	}
	r.get(api+"servicemonitors/aggregate-holdfast", &monitor)
	services, err := r.Cluster.Client.CoreV1().Services(seed.Namespace).List(r.Context(), metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(&monitor.Spec.Selector)})
	r.Must(err)
	policies, err := r.Cluster.Client.NetworkingV1().NetworkPolicies(seed.Namespace).List(r.Context(), metav1.ListOptions{})
	r.Must(err)

	prometheus := labels.Set{"networking.resources.gardener.cloud/to-all-seed-scrape-targets": "allowed"}
	for _, part := range []string{"prober", "weeder"} {
		pod := labels.Set{"app": "dependency-watchdog-" + part}
		if !slices.ContainsFunc(services.Items, func(s corev1.Service) bool {
			port := s.Spec.Ports[0]
			return labels.Equals(s.Spec.Selector, pod) && port.Name == monitor.Spec.Endpoints[0].Port && port.TargetPort.String() == "metrics"
		}) {
			r.Errorf("no Service leads to the %s", part)
		}
		if help := labtest.Run(r, "", labtest.Holdfast(r), part, "--help"); !strings.Contains(help, fmt.Sprintf(`(default ":%d")`, metricsPort)) {
			r.Errorf("the %s has another metrics port", part)
		}
		if !r.allows(policies.Items, prometheus, pod) || r.allows(policies.Items, labels.Set{"app": "other"}, pod) {
			r.Errorf("Prometheus is not the one pod that reaches the %s", part)
		}
	}

	var rule struct {
		Metadata metav1.ObjectMeta
		Spec     json.RawMessage
	}
	r.get(api+"prometheusrules/aggregate-holdfast", &rule)
	if rule.Metadata.Labels["prometheus"] != "aggregate" || monitor.Metadata.Labels["prometheus"] != "aggregate" {
		r.Error("the rules and the scrape are not both for the Prometheus that sends alerts")
	}
	r.checkAlert(rule.Spec)
}

const metricsPort = 9643

// allows reports whether both ends let one pod connect to another's metrics.
func (r *rig) allows(policies []networkingv1.NetworkPolicy, from, to labels.Set) bool {
	matches := func(s *metav1.LabelSelector, pod labels.Set) bool {
		selector, err := metav1.LabelSelectorAsSelector(s)
		r.Must(err)
		return selector.Matches(pod)
	}
	admits := func(ports []networkingv1.NetworkPolicyPort, peers []networkingv1.NetworkPolicyPeer, pod labels.Set) bool {
		return ports[0].Port.IntValue() == metricsPort && matches(peers[0].PodSelector, pod)
	}
	var out, in bool
	for _, p := range policies {
		for _, rule := range p.Spec.Egress {
			out = out || matches(&p.Spec.PodSelector, from) && admits(rule.Ports, rule.To, to)
		}
		for _, rule := range p.Spec.Ingress {
			in = in || matches(&p.Spec.PodSelector, to) && admits(rule.Ports, rule.From, from)
		}
	}
	return out && in
}

// checkAlert has promtool fire one of the rules, with the labels that a seed routes by.
func (r *rig) checkAlert(rules []byte) {
	test := labtest.WriteFile(r, fmt.Sprintf(`rule_files: [%q]
tests:
  - interval: 1m
    promql_expr_test:
      - eval_time: 10m
        expr: count(ALERTS{alertname="HoldfastProberAbsent", alertstate="firing", visibility="operator"})
        exp_samples: [{value: 1}]
`, labtest.WriteFile(r, rules)))
	labtest.Run(r, "", labtest.Program(r, "promtool"), "test", "rules", test)
}
