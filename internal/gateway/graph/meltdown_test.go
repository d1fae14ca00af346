package graph_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/holdfast-k8s/holdfast/internal/gateway/graph"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
)

// play runs steps on the pods a and b, each on a node of that name. "= a? b" checks that both are in the table, and
// that a is marked NodeUnknown.
func play(t *testing.T, script string) {
	w := newPolicyWorld()
	conditions := map[string]string{"a": "ready", "b": "ready"}
	setSlice := func() {
		var endpoints []string
		for i, pod := range []string{"a", "b"} {
			endpoints = append(endpoints, fmt.Sprintf(`{addresses: [10.0.0.%d], nodeName: %s, targetRef: {kind: Pod, name: %[2]s, uid: %[2]s}, conditions: {%s}}`, i, pod,
				map[string]string{"ready": "ready: true", "unready": "ready: false, serving: false", "evicted": "ready: false, serving: false, terminating: true"}[conditions[pod]]))
		}
		add[discoveryv1.EndpointSlice](w, "apps/web", `{metadata: {labels: {kubernetes.io/service-name: web}}, addressType: IPv4, ports: [{port: 80}],
			endpoints: [`+strings.Join(endpoints, ",")+`]}`)
	}
	setNode := func(name, status string) {
		w.put(graph.Trim(kubetest.Parse[corev1.Node](fmt.Sprintf(`{metadata: {name: %s}, status: {conditions: [{type: Ready, status: %q, lastTransitionTime: %q}]}}`,
			name, status, w.now.Format(time.RFC3339)))))
	}
	setSlice()
	setNode("a", "True")
	setNode("b", "True")
	w.now = w.now.Add(time.Hour)

	asked, result := map[string]bool{}, w.update()
	for step := range strings.SplitSeq(script, ";") {
		verb, args := strings.Fields(step)[0], strings.Fields(step)[1:]
		switch verb {
		case "=":
			got := []string{}
			for _, e := range result.Table.Backends[0].Endpoints {
				got = append(got, string('a'+rune(e.Address.Addr().As4()[3]))+map[bool]string{true: "?"}[e.NodeUnknown])
			}
			expect(t, "at "+step, got, args)
			continue
		case "wait":
			if w.now = w.now.Add(kubetest.Must(time.ParseDuration(args[0]))); result.Again.IsZero() || w.now.Before(result.Again) {
				continue
			}
		case "start":
			w = w.replica()
		case "restart":
			w = w.restarted()
		case "Unknown", "True", "False":
			for _, node := range args {
				setNode(node, verb)
			}
		case "passing", "failing", "gated":
			expect(t, "asked for, at "+step, asked[args[0]], true)
			delete(asked, args[0])
			pod := kubetest.Parse[corev1.Pod](fmt.Sprintf(`{metadata: {namespace: apps, name: %s, uid: %[1]s}, status: {conditions: [{type: ContainersReady, status: %q}]}}`,
				args[0], map[bool]string{true: "False", false: "True"}[verb == "failing"]))
			if verb == "gated" {
				pod.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: "gate"}}
			}
			w.put(graph.Trim(pod))
		default:
			for _, pod := range args {
				conditions[pod] = verb
			}
			setSlice()
		}
		result = w.update()
		for _, pod := range result.Ask {
			asked[pod.Name] = true
		}
	}
}

func TestMeltdown(t *testing.T) {
	const meltdown = "Unknown a b; unready a b; "
	for name, script := range map[string]string{
		"nodes first":                    "Unknown a b; = a b; unready a b; = a? b?; wait 1h; = a? b?; passing a; = a? b?",
		"endpoints first":                "unready a b; = a? b?; wait 1s; Unknown a b; wait 1h; = a? b?",
		"the nodes' watch is far behind": "unready a b; passing a; passing b; wait 30s; = a? b?",
		"one node":                       "Unknown a; unready a; = a? b",
		"a failed probe":                 "unready a; = b; failing a; = b",
		"the last probe fails":           "unready a; wait 1m; unready b; failing b; =",
		"and no pod can be read":         "unready a b; wait 2s; =",
		"unready before":                 "unready a; wait 40s; " + meltdown + "= b?; failing a; = b?",
		"unready before, heard late":     meltdown + "failing a; gated b; =",
		"a node that says it is broken":  "False a; unready a; = b",
		"a start in the middle":          meltdown + "wait 1h; start; = a? b?; failing a; = b?; passing b; = b?",
		"a start beside a ready pod":     "Unknown a; unready a; start; = b; passing a; = a? b",
		"a restart from disk":            meltdown + "failing a; passing b; restart; = b?",
		"nodes return before pods":       meltdown + "wait 1h; True a b; = a? b?; wait 47s; ready a; = a b?; wait 2m; = a",
		"a probe failed meanwhile":       meltdown + "passing a; wait 1h; True a b; passing a; = a? b?; wait 5s; failing a; = b?",
		"a node is back for a moment":    meltdown + "passing a; wait 1h; Unknown a; failing a; = b?",
		"a start as nodes return":        meltdown + "wait 1h; True a b; start; passing a; failing b; = a?",
		"a probe fails afterwards":       meltdown + "passing a; True a b; ready a b; unready a; = b",
		"evicted":                        meltdown + "evicted a b; = a? b?; True b; ready b; = b",
		"deleted on a ready node":        "evicted a b; =",
	} {
		t.Run(name, func(t *testing.T) { play(t, script) })
	}
}
