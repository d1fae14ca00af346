package doctor

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/kube/nodehold"
	"github.com/holdfast-k8s/holdfast/internal/sentinel/wire"
)

// nodesShown is how many nodes a message names.
const nodesShown = 5

// writerPods returns those of the announced writers that are Ready.
func writerPods(writers []wire.Writer, pods []corev1.Pod) []corev1.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool {
		return !serves(&pod) || !slices.ContainsFunc(writers, func(w wire.Writer) bool { return w.Pod == pod.Name })
	})
}

func serves(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil && nodehold.PodReady(pod) }

func observesOnly(writers []corev1.Pod) bool {
	observes := false
	for _, pod := range writers {
		for _, c := range pod.Spec.Containers {
			for _, arg := range slices.Concat(c.Command, c.Args) {
				if name, value, given := strings.Cut(arg, "="); name == "--observe-only" {
					observes, _ = strconv.ParseBool(value)
					observes = observes || !given
				}
			}
		}
	}
	return observes
}

// checkWriterSpread asks for two nodes and two zones, of those that ordinary pods can have.
func checkWriterSpread(out scope, writers []wire.Writer, pods []corev1.Pod, nodes []corev1.Node) {
	used, usedZones, usable, usableZones := sets.New[string](), sets.New[string](), sets.New[string](), sets.New[string]()
	for _, pod := range writerPods(writers, pods) {
		used.Insert(pod.Spec.NodeName)
	}
	for i := range nodes {
		name, zone := nodes[i].Name, nodes[i].Labels[corev1.LabelTopologyZone]
		if used.Has(name) {
			usedZones.Insert(zone)
		}
		if n := hold.ReadNode(&nodes[i]); n.Workload && n.Ready && !n.Cordoned {
			usable.Insert(name)
			usableZones.Insert(zone)
		}
	}
	const advice = "Give the writers three replicas and room to run, and restart their Deployment, which spreads them."
	switch {
	case len(writers) == 0: // The parameter has a finding.
	case used.Len() == 0:
		out.add(Error, checkWriters, "no writer's pod is Ready", advice)
	case used.Len() < min(2, usable.Len()):
		out.add(Warning, checkWriters, "the writers run only on "+someOf(used.UnsortedList())+", and would all die with it", advice)
	case usedZones.Len() < min(2, usableZones.Delete("").Len()):
		out.add(Warning, checkWriters, "the writers run in only one zone, and would all die with it", advice)
	default:
		out.pass(checkWriters, fmt.Sprintf("writers run on %d of the nodes, in %d of the zones", used.Len(), usedZones.Len()))
	}
}

// checkAgentCoverage leaves out the nodes that are not Ready, where no pod can be.
func checkAgentCoverage(out scope, pods []corev1.Pod, nodes []corev1.Node) {
	covered := sets.New[string]()
	for i := range pods {
		if isAgent(&pods[i]) && serves(&pods[i]) {
			covered.Insert(pods[i].Spec.NodeName)
		}
	}
	var lacking []string
	for i := range nodes {
		if hold.ReadNode(&nodes[i]).Ready && !covered.Has(nodes[i].Name) {
			lacking = append(lacking, nodes[i].Name)
		}
	}
	const advice = "Read the status and the Events of the agents' DaemonSet, and of its pods."
	switch {
	case covered.Len() == 0:
		out.add(Error, checkAgents, "no agent is Ready, so there is no fast failover, and nothing ends the hold early if the writers die", advice)
	case len(lacking) > 0:
		out.add(Warning, checkAgents, "no agent is Ready on "+someOf(lacking)+", so there is no fast failover there", advice)
	default:
		out.pass(checkAgents, "an agent is Ready on every Ready node")
	}
}

func isAgent(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Ports, func(port corev1.ContainerPort) bool { return port.Name == wire.AgentPortName })
	})
}

// workerZone returns the zone of some Ready worker, or none if they have none.
func workerZone(nodes []corev1.Node) string {
	for i := range nodes {
		if n, zone := hold.ReadNode(&nodes[i]), nodes[i].Labels[corev1.LabelTopologyZone]; n.Worker && n.Workload && n.Ready && zone != "" {
			return zone
		}
	}
	return ""
}

func someOf(names []string) string {
	slices.Sort(names)
	if more := len(names) - nodesShown; more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:nodesShown], ", "), more)
	}
	return strings.Join(names, ", ")
}
