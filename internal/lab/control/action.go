package control

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/realnodes"
)

// An Action is a fault, or the end of one. It is named as its command is.
type Action string

// The actions on nodes.
const (
	Cut            Action = "cut"
	Isolate        Action = "isolate"
	Partition      Action = "partition"
	Heal           Action = "heal"
	PowerOff       Action = "power-off"
	Reboot         Action = "reboot"
	RestartKubelet Action = "restart-kubelet"
)

// The actions on a pod.
const (
	Crash             Action = "crash"
	FailReadiness     Action = "fail-readiness"
	PassReadiness     Action = "pass-readiness"
	RefuseConnections Action = "refuse-connections"
	AcceptConnections Action = "accept-connections"
)

// A Request asks for an action.
type Request struct {
	Action Action
	// Cluster is the one to act on. Empty means each.
	Cluster string
	Selection
	// Clients are those that a Cut is for. With Hang they get no answer, and not a refusal.
	Clients []string
	Hang    bool
	// Pod, unless it is empty, takes the Selection's place.
	Namespace, Pod string
}

// A Cluster is what actions need of one.
type Cluster struct {
	Client kubernetes.Interface
	Nodes  lab.Nodes
}

// Clusters are a lab's, by name.
type Clusters map[string]Cluster

// do selects in every cluster before it acts in any, so a bad request changes nothing.
func (cs Clusters) do(ctx context.Context, req Request) ([]Outcome, error) {
	names := slices.Sorted(maps.Keys(cs))
	switch _, known := cs[req.Cluster]; {
	case known:
		names = []string{req.Cluster}
	case req.Cluster != "":
		return nil, fmt.Errorf("no cluster is named %q; choose from %s", req.Cluster, strings.Join(names, ", "))
	case req.Pod != "" && len(names) > 1:
		return nil, fmt.Errorf("say with --cluster where the pod is: %s", strings.Join(names, ", "))
	}

	outcomes := make([]Outcome, len(names))
	for i, name := range names {
		targets, err := req.targets(cs[name].Nodes)
		if err != nil {
			return nil, err
		}
		outcomes[i] = Outcome{Cluster: name, Targets: targets}
	}
	for i, name := range names {
		c, o := cs[name], &outcomes[i]
		if err := c.act(ctx, req, o.Targets); err != nil {
			return outcomes[:i], fmt.Errorf("%s: %w", name, err)
		}
		o.Nodes, o.CutOff = len(c.Nodes.Names()), len(c.Nodes.CutOff())
	}
	return outcomes, nil
}

func (req Request) targets(nodes lab.Nodes) ([]string, error) {
	if req.Pod != "" {
		return []string{req.Namespace + "/" + req.Pod}, nil
	}
	candidates := nodes.Names()
	if req.Zone != "" {
		if candidates = nodes.InZone(req.Zone); len(candidates) == 0 {
			return nil, fmt.Errorf("no node is in zone %q", req.Zone)
		}
	}
	return req.pick(candidates)
}

func (c Cluster) act(ctx context.Context, req Request, names []string) error {
	switch req.Action {
	case Cut:
		return c.cut(req, names)
	case Isolate:
		return c.Nodes.Isolate(names...)
	case Partition:
		if nodes, ok := c.Nodes.(*realnodes.Nodes); ok {
			return nodes.Partition(names...)
		}
		return errors.New("simulated nodes send each other nothing; start the lab with --real")
	case Heal:
		return c.Nodes.Heal(names...)
	case PowerOff:
		return c.Nodes.Kill(names...)
	case Reboot:
		return c.Nodes.Reboot(names...)
	case RestartKubelet:
		return c.Nodes.RestartKubelet(names...)
	case Crash, FailReadiness, PassReadiness, RefuseConnections, AcceptConnections:
		pod, err := c.Client.CoreV1().Pods(req.Namespace).Get(ctx, req.Pod, metav1.GetOptions{})
		switch {
		case err != nil:
			return err
		case pod.Spec.NodeName == "":
			return fmt.Errorf("pod %s is on no node", pod.Name)
		case req.Action == Crash:
			return c.Nodes.CrashContainer(ctx, pod)
		case req.Action == RefuseConnections, req.Action == AcceptConnections:
			return c.Nodes.RefuseConnections(ctx, pod, req.Action == RefuseConnections)
		}
		return c.Nodes.FailReadiness(ctx, pod, req.Action == FailReadiness)
	}
	return fmt.Errorf("no action is named %q", req.Action)
}

func (c Cluster) cut(req Request, names []string) error {
	clients := make([]realnodes.Client, len(req.Clients))
	for i, name := range req.Clients {
		if clients[i] = realnodes.Client(name); !slices.Contains(realnodes.Clients, clients[i]) {
			return fmt.Errorf("a node has no client %q; choose from %s", name, realnodes.Clients)
		}
	}
	nodes, isReal := c.Nodes.(*realnodes.Nodes)
	switch {
	case len(clients) == 0:
		return fmt.Errorf("say which clients to cut off, from %s", realnodes.Clients)
	case isReal && req.Hang:
		return nodes.CutClients(realnodes.Silence, clients, names...)
	case isReal:
		return nodes.CutClients(realnodes.Refusal, clients, names...)
	case !slices.Equal(clients, []realnodes.Client{realnodes.Kubelets}):
		return errors.New("on a simulated node only the kubelet talks to the API server; start the lab with --real")
	case req.Hang:
		return c.Nodes.Hang(names...)
	}
	return c.Nodes.Cut(names...)
}
