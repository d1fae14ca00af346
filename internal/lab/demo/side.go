package demo

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
	"github.com/holdfast-k8s/holdfast/internal/lab/web"
)

const requestInterval = 50 * time.Millisecond

// The names of the two clusters.
const (
	protected   = "protected"
	unprotected = "unprotected"
)

// A side is one of the two clusters, with the Service that it should keep serving.
type side struct {
	cluster *lab.Cluster
	nodes   *fleet.Fleet
	service *web.Service

	sent, failed atomic.Int64
	record       record
}

// newSide deploys the Service, with a pod for each node.
func newSide(ctx context.Context, cluster *lab.Cluster, nodes *fleet.Fleet) (*side, error) {
	service, err := web.Deploy(ctx, cluster, nodes, nodeCount)
	if err != nil {
		return nil, err
	}
	return &side{cluster: cluster, nodes: nodes, service: service}, nil
}

func (s *side) sendRequests(ctx context.Context) {
	for lab.Sleep(ctx, requestInterval) {
		err := s.service.Get(ctx)
		s.sent.Add(1)
		if err != nil {
			s.failed.Add(1)
		}
	}
}

// read adds the present state to the record.
func (s *side) read(ctx context.Context, cutAt time.Time) error {
	ready, _, err := s.cluster.ReadyNodes(ctx)
	if err != nil {
		return fmt.Errorf("read the nodes of the %s cluster: %w", s.cluster.Name, err)
	}
	r := reading{readyNodes: len(ready), endpoints: len(s.service.Endpoints()), failed: s.failed.Load(), sent: s.sent.Load()}
	if !cutAt.IsZero() {
		r.sinceCut = time.Since(cutAt)
	}
	s.record.add(r)
	return nil
}
