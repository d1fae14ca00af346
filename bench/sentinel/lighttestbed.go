package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/netip"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/machine"
	"github.com/holdfast-k8s/holdfast/internal/lab/realnodes"
	"github.com/holdfast-k8s/holdfast/internal/sentinel/wire"
)

const (
	namespace     = realnodes.SentinelNamespace
	writerAccount = "holdfast-sentinel"
	agentAccount  = "holdfast-sentinel-agent"
	writerCount   = 3

	concurrentStarts = 16
	// lightStartTime bounds the start of a testbed.
	lightStartTime = 15 * time.Minute
)

// binaries are the paths of the programs that are measured.
type binaries struct{ writer, agent string }

// A shape is that of a cluster.
type shape struct {
	nodes int
	// alone gives the measured agent's node a zone of its own, and so the most peers that an
	// agent can have. In one zone each has just the average.
	alone bool
	// renewal is the interval of each node's Lease.
	renewal time.Duration
}

// A lightTestbed is a real API server with the chart's policy and permissions, and as many Nodes,
// Leases and agents' pods as a cluster has. The writers and one agent are the shipped programs. The
// other agents are standIns. There is no kubelet, controller manager or workload.
type lightTestbed struct {
	shape
	cluster  *lab.Cluster
	standIns *standIns
	writers  []*lab.Replica
	agent    machine.Linked
}

// startLightTestbed returns when every agent is connected to every writer.
func startLightTestbed(ctx context.Context, l *lab.Lab, programs binaries, s shape) (b *lightTestbed, err error) {
	ctx, cancel := context.WithTimeout(ctx, lightStartTime)
	defer cancel()
	log.Printf("starting a cluster of %d nodes", s.nodes)
	b = &lightTestbed{shape: s}
	if b.cluster, err = l.StartCluster(ctx, "rest", lab.ClusterOptions{}); err != nil {
		return nil, err
	}
	writerCredentials, writerErr := b.cluster.ChartAccount(ctx, namespace, "sentinel")
	agentCredentials, agentErr := b.cluster.ChartAccount(ctx, namespace, "sentinel-agent")
	err = errors.Join(writerErr, agentErr, b.cluster.EnsureNamespace(ctx, corev1.NamespaceNodeLease),
		b.cluster.ApplyModuleFile(ctx, lab.Module, "deploy/chart/files/sentinel-policy.yaml"))
	if err != nil {
		return nil, err
	}

	// Renewals would compete with the making of all the objects.
	leases, tokens := make([]func(context.Context), b.nodes), make([]string, b.nodes)
	pods := make([]*corev1.Pod, b.nodes)
	g, starting := errgroup.WithContext(ctx)
	g.SetLimit(concurrentStarts)
	for i := range b.nodes {
		g.Go(func() (err error) {
			if leases[i], err = b.addNode(starting, i); err != nil {
				return err
			}
			if pods[i], err = b.addPod(starting, agentAccount, i); err != nil {
				return err
			}
			if tokens[i], err = b.agentToken(starting, pods[i]); err != nil || i == measured {
				return err
			}
			return b.setRunning(starting, pods[i], address(agentRange, i))
		})
	}
	if err := g.Wait(); err != nil {
		return nil, err
	}
	for _, renew := range leases {
		if err := l.Go(renew); err != nil {
			return nil, err
		}
	}

	if err := b.startWriters(ctx, programs.writer, writerCredentials); err != nil {
		return nil, err
	}
	if err := b.startAgent(ctx, programs.agent, agentCredentials, pods[measured], tokens[measured]); err != nil {
		return nil, err
	}
	log.Print("starting the other agents")
	if b.standIns, err = startStandIns(ctx, l, agentCredentials, tokens, b.agent.Addr); err != nil {
		return nil, err
	}
	return b, b.agent.Await(ctx, "all agents to connect", func(ctx context.Context) error {
		lab.Sleep(ctx, time.Second) // A scrape is work for a writer.
		_, _, err := b.checkAtRest(ctx)
		return err
	})
}

func (b *lightTestbed) startWriters(ctx context.Context, binary string, credentials lab.Credentials) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for i := range writerCount {
		pod, err := b.addPod(ctx, writerAccount, measured+1+i)
		if err != nil {
			return err
		}
		addr := address(writerRange, i)
		if err := b.setRunning(ctx, pod, addr); err != nil {
			return err
		}
		writer, err := b.cluster.Lab().StartReplica(ctx, pod.Name, lab.Part{
			Binary: binary, Command: "sentinel", Credentials: credentials, Namespace: namespace,
			Args: []string{"--enable-leader-election", "--pod-name=" + pod.Name, "--listen-addr=" + netip.AddrPortFrom(addr, wire.WriterPort).String()},
		})
		if err != nil {
			return err
		}
		b.writers = append(b.writers, writer)
	}
	return nil
}

func (b *lightTestbed) startAgent(ctx context.Context, binary string, credentials lab.Credentials, pod *corev1.Pod, token string) error {
	server, err := machine.Forward(ctx, netip.MustParseAddrPort(b.cluster.Addr()))
	if err != nil {
		return err
	}
	l := b.cluster.Lab()
	kubeconfig, kubeconfigErr := l.WriteFile("agent.kubeconfig", realnodes.Via(credentials, server).Kubeconfig())
	tokenFile, tokenErr := l.WriteFile("agent.token", []byte(token))
	if err := errors.Join(kubeconfigErr, tokenErr); err != nil {
		return err
	}
	b.agent, err = machine.StartLinked(ctx, l, pod.Name, binary, []string{"KUBECONFIG=" + kubeconfig},
		"--namespace="+namespace, "--node-name="+pod.Spec.NodeName, "--token-file="+tokenFile)
	if err != nil {
		return err
	}
	return b.setRunning(ctx, pod, b.agent.Addr)
}

// checkAtRest fails unless every agent is connected to every writer, one of these leads, and the
// policy holds every node.
func (b *lightTestbed) checkAtRest(ctx context.Context) (leader, standby *lab.Replica, err error) {
	for _, writer := range b.writers {
		connected, connectedErr := writer.Metric(ctx, "agents", "state=connected")
		leading, leadingErr := writer.Metric(ctx, "role", "role=leader")
		switch {
		case connectedErr != nil || leadingErr != nil:
			return nil, nil, errors.Join(connectedErr, leadingErr)
		case int(connected) != b.nodes:
			return nil, nil, fmt.Errorf("a writer has %v of %d agents", connected, b.nodes)
		case leading == 1:
			leader = writer
		default:
			standby = writer
		}
	}
	account, err := b.cluster.Client.CoreV1().ServiceAccounts(namespace).Get(ctx, wire.ParameterName, metav1.GetOptions{})
	switch parameter := wire.ReadParameter(account); {
	case err != nil:
		return nil, nil, err
	case leader == nil || standby == nil:
		return nil, nil, errors.New("no one writer leads")
	case parameter.Expires.IsZero() || parameter.LetGo.Len() > 0:
		return nil, nil, fmt.Errorf("the parameter expires at %v, and lets %d nodes go", parameter.Expires, parameter.LetGo.Len())
	}
	return leader, standby, nil
}
