package demo

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
)

// A failover is the story of the gateway's demo.
type failover struct {
	view *view
	// cluster's own API server is the survivor. The demo reads from it directly.
	cluster  *lab.Cluster
	doomed   *lab.Process
	balancer *balancer
	load     load

	result    failoverResult
	printedAt time.Time
}

// Gateway puts the gateway between the kubelets and two API servers, and kills one
// under load. It returns nil if no node was marked.
func Gateway(ctx context.Context, l *lab.Lab, out io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, simulatedSchedule.limit)
	defer cancel()
	f := &failover{view: newView(out), result: failoverResult{fewestReady: nodeCount}}
	if err := f.setUp(ctx, l); err != nil {
		return err
	}
	if err := f.run(ctx); err != nil {
		return err
	}
	return f.result.conclude(out)
}

func (f *failover) setUp(ctx context.Context, l *lab.Lab) (err error) {
	f.view.say("Starting etcd, API servers A and B, and the stock controller manager")
	f.cluster, err = l.StartCluster(ctx, "cluster", lab.ClusterOptions{ControllerManager: &lab.ControllerManagerOptions{Grace: grace}})
	if err != nil {
		return err
	}
	doomed, doomedAddr, err := f.cluster.AddAPIServer(ctx, "kube-apiserver-a")
	if err != nil {
		return err
	}
	f.doomed = doomed

	f.view.say("Starting the gateway, which reads the cluster from A, with a load balancer in front of A")
	if f.balancer, err = startBalancer(ctx, f.cluster, doomedAddr.String()); err != nil {
		return err
	}
	// B joins only afterwards, so that it is certain whom the kill hits.
	f.view.say(fmt.Sprintf("Starting %d kubelets, which reach A through the gateway", nodeCount))
	options := fleet.Options{Count: nodeCount, LeaseDurationSeconds: leaseDurationSeconds, Via: f.balancer.addr.String()}
	if _, err := fleet.Start(ctx, f.cluster, options); err != nil {
		return err
	}
	f.view.say("Adding B to the load balancer")
	return f.balancer.add(ctx, f.cluster.Addr())
}

func (f *failover) run(ctx context.Context) error {
	traffic, stopTraffic := context.WithCancel(ctx)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stopTraffic()
	for range loadClients {
		client, err := newLoadClient(f.balancer.credentials())
		if err != nil {
			return err
		}
		wg.Go(func() { f.load.send(traffic, client) })
	}
	f.view.say(fmt.Sprintf("Sending requests from %d more clients, through the gateway", loadClients))
	if err := f.watch(ctx, calm); err != nil {
		return err
	}

	f.doomed.Kill()
	killedAt, answeredBefore := time.Now(), f.load.answered.Load()
	f.view.say(fmt.Sprintf("KILL: A is gone, and still listed as ready. A node that stays silent for %s is marked", grace))
	if err := f.watch(ctx, simulatedSchedule.length); err != nil {
		return err
	}
	f.result.answeredAfter = f.load.answered.Load() - answeredBefore

	leases, err := f.cluster.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease).List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("read the leases: %w", err)
	}
	for _, lease := range leases.Items {
		if lease.Spec.RenewTime.After(killedAt) {
			f.result.renewed++
		}
	}
	return nil
}

// watch reads and shows the cluster for a while.
func (f *failover) watch(ctx context.Context, d time.Duration) error {
	for start := time.Now(); time.Since(start) < d; {
		ready, _, err := f.cluster.ReadyNodes(ctx)
		if err != nil {
			return fmt.Errorf("read the nodes: %w", err)
		}
		r := &f.result
		r.fewestReady, r.answered, r.failed = min(r.fewestReady, len(ready)), f.load.answered.Load(), f.load.failed.Load()
		if time.Since(f.printedAt) >= plainInterval {
			f.printedAt = time.Now()
			f.view.say(fmt.Sprintf("Ready nodes %d, requests answered %d, failed %d", len(ready), r.answered, r.failed))
		}
		if !lab.Sleep(ctx, readInterval) {
			return context.Cause(ctx)
		}
	}
	return nil
}
