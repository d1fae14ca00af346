// Package sentinellab installs the sentinel on simulated nodes, as the chart does on real ones.
// The policy and the permissions are the chart's own files. The pods' programs are the real
// writer and agent, which run in this process and have their nodes' faults.
package sentinellab

import (
	"bytes"
	"cmp"
	"context"
	_ "embed" // for the manifest
	"fmt"
	"math"
	"sync"
	"text/template"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/daemon/election"
	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
	"github.com/holdfast-k8s/holdfast/internal/sentinel"
	"github.com/holdfast-k8s/holdfast/internal/sentinel/wire"
)

const (
	// Namespace is the one that the chart's policy file names.
	Namespace = "holdfast-system"
	// WriterName is that of the writers' Deployment and service account, and their label app.
	WriterName = "holdfast-sentinel"
	// AgentName is the same for the agents.
	AgentName = "holdfast-sentinel-agent"
	// Replicas is the number of writers.
	Replicas = 3
)

//go:embed workloads.yaml
var workloads string

// Options are what differs from the chart's defaults.
type Options struct {
	// Grace is the controller manager's. The election's timings, and how long a writer tolerates
	// a node that is not Ready, are scaled as it is. Zero means 50 s.
	Grace time.Duration
	// PartialTimeout and MaxHold are the flags. Zero means the default.
	PartialTimeout, MaxHold time.Duration
	// WriterNodes are the only nodes on which writers run. Empty means any.
	WriterNodes []string
}

// scaled rounds up to whole seconds, which are all that a Lease or a toleration can say.
func (o Options) scaled(d time.Duration) time.Duration {
	return time.Duration(math.Ceil(d.Seconds()*o.Grace.Seconds()/sentinel.DefaultConfig().Grace.Seconds())) * time.Second
}

// election keeps the proportions of the default.
func (o Options) election() election.Config {
	usual := sentinel.DefaultElection
	lease := o.scaled(usual.LeaseDuration)
	inProportion := func(d time.Duration) time.Duration {
		return time.Duration(float64(d) * lease.Seconds() / usual.LeaseDuration.Seconds())
	}
	return election.Config{Lease: Lease(), LeaseDuration: lease, RenewDeadline: inProportion(usual.RenewDeadline), RetryPeriod: inProportion(usual.RetryPeriod)}
}

// A Sentinel is an installation. Its methods may be called concurrently. It logs to the lab's
// CLUSTER-sentinel and CLUSTER-sentinel-agents.
type Sentinel struct {
	cluster             *lab.Cluster
	opts                Options
	writerLog, agentLog klog.Logger

	mu      sync.Mutex
	writers map[types.UID]*Writer
	tokens  map[tokenKey]string
}

// Lease names the writers' election Lease.
func Lease() types.NamespacedName {
	return types.NamespacedName{Namespace: Namespace, Name: wire.LeaseName}
}

// Install returns when the sentinel is at rest. The cluster needs a controller manager that runs as
// kubeadm's does, and a scheduler. The working directory must be in holdfast's module.
func Install(ctx context.Context, cluster *lab.Cluster, nodes *fleet.Fleet, opts Options) (*Sentinel, error) {
	opts.Grace = cmp.Or(opts.Grace, sentinel.DefaultConfig().Grace)
	s := &Sentinel{cluster: cluster, opts: opts, writers: map[types.UID]*Writer{}, tokens: map[tokenKey]string{}}
	if err := s.install(ctx, nodes); err != nil {
		return nil, fmt.Errorf("install the sentinel in %s: %w", cluster.Name, err)
	}
	return s, lab.Await(ctx, "the sentinel to be at rest", s.CheckAtRest)
}

func (s *Sentinel) install(ctx context.Context, nodes *fleet.Fleet) (err error) {
	if s.writerLog, err = s.cluster.Lab().Logger(s.cluster.Name + "-sentinel"); err != nil {
		return err
	}
	if s.agentLog, err = s.cluster.Lab().Logger(s.cluster.Name + "-sentinel-agents"); err != nil {
		return err
	}
	for _, part := range []string{"sentinel", "sentinel-agent"} {
		if _, err := s.cluster.ChartAccount(ctx, Namespace, part); err != nil {
			return err
		}
	}
	if err := s.cluster.ApplyModuleFile(ctx, lab.Module, "deploy/chart/files/sentinel-policy.yaml"); err != nil {
		return err
	}
	nodes.SetProgram("holdfast.invalid/"+WriterName, s.runWriter)
	nodes.SetProgram("holdfast.invalid/"+AgentName, s.runAgent)
	if err := s.cluster.AwaitSchedulable(ctx, nodes.Names()...); err != nil {
		return err
	}

	var manifest bytes.Buffer
	err = template.Must(template.New("workloads").Parse(workloads)).Execute(&manifest, struct {
		Namespace, Writer, Agent string
		Replicas, Toleration     int
		WriterNodes              []string
	}{Namespace, WriterName, AgentName, Replicas, int(s.opts.scaled(10 * time.Second).Seconds()), s.opts.WriterNodes})
	if err != nil {
		return err
	}
	return s.cluster.Apply(ctx, manifest.Bytes())
}
