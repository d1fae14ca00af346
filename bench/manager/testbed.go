package main

import (
	"context"
	"fmt"
	"log"
	"path/filepath"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
)

// A testbed is a cluster on which a program is measured.
type testbed struct {
	options
	cluster  *lab.Cluster
	audit    auditLog
	workload workload
}

// startTestbed returns a cluster whose pods all run, and that has no controller manager.
func startTestbed(ctx context.Context, l *lab.Lab, name string, opts options) (*testbed, error) {
	a := &testbed{options: opts, audit: auditLog(filepath.Join(l.Dir(), name+"-audit.jsonl"))}
	policy, err := l.WriteFile(name+"-audit-policy.yaml", []byte(auditPolicy))
	if err != nil {
		return nil, err
	}
	log.Printf("starting %s, of %d nodes", name, opts.nodes)
	a.cluster, err = l.StartCluster(ctx, name, lab.ClusterOptions{APIServerArgs: []string{
		"--audit-policy-file=" + policy,
		"--audit-log-path=" + string(a.audit),
		"--audit-log-maxsize=1000000", // MB. A rotation would move the offsets.
	}})
	if err != nil {
		return nil, err
	}
	// The cluster's own scheduler would bind only 50 pods a second.
	_, err = l.StartComponent(name+"-scheduler", lab.Scheduler,
		append(opts.rateLimitArgs(), "--kubeconfig="+a.cluster.KubeconfigPath(), "--leader-elect=false", "--secure-port=0")...)
	if err != nil {
		return nil, err
	}
	if _, err := fleet.Start(ctx, a.cluster, fleet.Options{Count: opts.nodes, Zones: []string{"a", "b", "c"}, Padded: true}); err != nil {
		return nil, err
	}

	if err := createReleases(ctx, a.cluster.Client, opts.releases, opts.releaseKiB); err != nil {
		return nil, err
	}

	// This run is not measured. It does what is done only once in a cluster's
	// life, such as making the controllers' accounts and lifting new nodes' taints.
	log.Printf("starting %d pods in %s", opts.pods, name)
	m, err := a.startManager(ctx, stock, "setup")
	if err != nil {
		return nil, err
	}
	defer m.Kill()
	a.workload = workload{client: a.cluster.Client, pods: opts.pods}
	return a, a.roll(ctx, m, 0)
}

// A manager is a running controller manager.
type manager struct {
	*lab.Process
	admin lab.Credentials // for its secure port
}

// startManager runs p as kubeadm would, and returns when its controllers work.
func (a *testbed) startManager(ctx context.Context, p program, name string) (*manager, error) {
	ctx, cancel := context.WithTimeout(ctx, a.patience)
	defer cancel()

	// The last one was killed, and its Lease would take a while to expire.
	err := a.cluster.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Delete(ctx, "kube-controller-manager", metav1.DeleteOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	addr, err := a.cluster.Lab().FreeAddr()
	if err != nil {
		return nil, err
	}
	m := &manager{admin: a.cluster.Admin.Via(addr.String())}
	m.Process, err = a.cluster.StartControllerManager(ctx, lab.ControllerManagerOptions{
		Binary: a.binaries[p], Name: name, Addr: addr, AsKubeadm: true,
		// Two rollouts keep a small machine so busy that requests wait for seconds. That must
		// cost neither the election nor a node. Renewals and checks keep their usual pace.
		Grace: 5 * time.Minute,
		Args:  append(a.rateLimitArgs(), "--leader-elect-lease-duration=5m", "--leader-elect-renew-deadline=4m"),
	})
	if err != nil {
		return nil, err
	}

	if err := a.cluster.EnsureNamespace(ctx, name); err != nil {
		return nil, err
	}
	return m, m.Await(ctx, "a new namespace's default account", func(ctx context.Context) error {
		_, err := a.cluster.Client.CoreV1().ServiceAccounts(name).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
}

// roll returns when every pod is of this revision, and ready.
func (a *testbed) roll(ctx context.Context, m *manager, revision int) error {
	ctx, cancel := context.WithTimeout(ctx, a.patience)
	defer cancel()
	if err := a.workload.apply(ctx, revision); err != nil {
		return err
	}
	return m.Await(ctx, "the rollout", func(ctx context.Context) error { return a.workload.checkRolled(ctx, revision) })
}

// checkNodes fails if the machine was so busy that nodes were marked, since the
// programs would then have had different work.
func (a *testbed) checkNodes(ctx context.Context) error {
	events, err := a.cluster.Client.CoreV1().Events(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: "reason=NodeNotReady"})
	if err == nil && len(events.Items) > 0 {
		err = fmt.Errorf("%s was marked not Ready; this machine needs fewer --nodes", events.Items[0].InvolvedObject.Name)
	}
	return err
}
