package demo

import (
	"context"
	"fmt"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/web"
)

// The names of the two clusters.
const (
	protected   = "protected"
	unprotected = "unprotected"
)

// A side is one of the two clusters, with the Service that it should keep serving.
type side struct {
	cluster *lab.Cluster
	nodes   lab.Nodes
	service *web.Service
	client  web.Client
	// victims are the nodes whose kubelets get cut off.
	victims []string
	cut     func(names ...string) error

	record record
}

// newSide deploys the Service with a pod for each node, and calls it from outside.
func newSide(ctx context.Context, cluster *lab.Cluster, nodes lab.Nodes) (s *side, err error) {
	s = &side{cluster: cluster, nodes: nodes, victims: nodes.Names(), cut: nodes.Cut}
	if s.service, err = web.Deploy(ctx, cluster, nodes, len(s.victims)); err != nil {
		return nil, err
	}
	s.client, err = s.service.StartClient(cluster.Lab())
	return s, err
}

// read adds the present state to the record.
func (s *side) read(ctx context.Context, cutAt time.Time) error {
	ready, _, err := s.cluster.ReadyNodes(ctx)
	if err != nil {
		return fmt.Errorf("read the nodes of the %s cluster: %w", s.cluster.Name, err)
	}
	counts, err := s.client.Counts(ctx)
	if err != nil {
		return fmt.Errorf("ask the client of the %s cluster: %w", s.cluster.Name, err)
	}
	r := reading{readyNodes: len(ready), endpoints: len(s.service.Endpoints()), failed: counts.Failed, sent: counts.Sent}
	if !cutAt.IsZero() {
		r.sinceCut = time.Since(cutAt)
	}
	s.record.add(r)
	return nil
}
