package recommender

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/holdfast-k8s/holdfast/internal/recommender/advice"
	"github.com/holdfast-k8s/holdfast/internal/recommender/checkpoint"
)

// fewNamespaces are listed one by one. For more, one list of all takes fewer requests.
const fewNamespaces = 10

type checkpoints map[cache.ObjectName][]checkpoint.Checkpoint

// load reads the checkpoints of all VPAs that wait for theirs. Until it succeeds their
// statuses stay as they are, and no checkpoint is overwritten with less.
func (l *leaderSession) load(ctx context.Context, _ struct{}) error {
	states, waiting := l.allStates(), sets.New[cache.ObjectName]()
	for name, s := range states {
		s.mu.Lock()
		if !s.loaded {
			waiting.Insert(name)
		}
		s.mu.Unlock()
	}

	own, err := l.list(ctx, l.store.List, waiting)
	if err != nil && (!l.opts.ObserveOnly || !isPermanent(err)) {
		l.fail(ctx, readingCheckpoints, withCRDHint(err))
	}
	if err != nil && !isPermanent(err) {
		return err
	}
	needStock := waiting.Clone()
	for name, found := range own {
		if states[name].coveredBy(found) {
			needStock.Delete(name)
		}
	}
	stock, err := l.list(ctx, l.store.ListStock, needStock)
	if err != nil && !apierrors.IsNotFound(err) {
		l.fail(ctx, readingCheckpoints, err)
	}
	if err != nil && !isPermanent(err) {
		return err
	}

	for name := range waiting {
		l.restoreAll(name, states[name], own[name], stock[name])
		delete(own, name) // Or all models are in memory twice.
		l.refresh(name)
	}
	return nil
}

// coveredBy reports whether holdfast's own checkpoints make the stock recommender's needless.
// Checkpoints are written one by one, so a takeover may have been cut short, and the stock
// recommender may have been back since.
func (s *vpaState) coveredBy(own []checkpoint.Checkpoint) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	saved := sets.New[string]()
	for _, c := range own {
		if c.Problem != nil || c.State.AbsentSince.IsZero() && c.State.Outdated(time.Now()) {
			return false
		}
		saved.Insert(c.Container)
	}
	return !slices.ContainsFunc(s.vpa.Status.Containers, func(c advice.Container) bool { return !saved.Has(c.Name) })
}

type lister func(ctx context.Context, namespace string, wanted func(cache.ObjectName) bool) ([]checkpoint.Checkpoint, error)

func (l *leaderSession) list(ctx context.Context, list lister, vpas sets.Set[cache.ObjectName]) (checkpoints, error) {
	namespaces := sets.New[string]()
	for name := range vpas {
		namespaces.Insert(name.Namespace)
	}
	if len(namespaces) > fewNamespaces {
		namespaces = sets.New(l.opts.Scope.Namespace)
	}
	byVPA := checkpoints{}
	for namespace := range namespaces {
		found, err := list(ctx, namespace, vpas.Has)
		if err != nil {
			return nil, err
		}
		for _, c := range found {
			byVPA[c.VPA] = append(byVPA[c.VPA], c)
		}
	}
	return byVPA, nil
}

// isPermanent reports a missing CRD or RBAC permission, which no retry will fix.
func isPermanent(err error) bool { return apierrors.IsNotFound(err) || apierrors.IsForbidden(err) }

// withCRDHint adds the likely fix to an error about holdfast's own checkpoints.
func withCRDHint(err error) error {
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("%w; is the CRD from `holdfast crds` installed?", err)
	}
	return err
}

func (l *leaderSession) restoreAll(name cache.ObjectName, s *vpaState, own, stock []checkpoint.Checkpoint) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, found := range own {
		l.restore(s, found)
	}
	for _, found := range stock {
		c := s.container(found.Container)
		blank := c.LastSample.IsZero() && c.LastKill.IsZero()
		if blank || found.State != nil && !c.LastSample.IsZero() && c.Outdated(found.State.LastSample) {
			l.restore(s, found)
			c.markUnsaved(time.Now())
		}
	}
	for _, published := range s.vpa.Status.Containers {
		s.container(published.Name).inherit(time.Now())
	}
	s.loaded = true

	young := len(s.containers) == 0
	for _, c := range s.containers {
		young = young || c.young() && !c.absent()
	}
	if young {
		l.queueHistory(name, s)
	}
}

// restore needs s.mu.
func (l *leaderSession) restore(s *vpaState, found checkpoint.Checkpoint) {
	c := s.container(found.Container)
	c.restore(found, s.vpa.Target)
	switch {
	case errors.Is(found.Problem, checkpoint.ErrNewer):
		c.unsavedSince = time.Time{}
		l.warn(s, checkpointTooNew, fmt.Sprintf("Container %s does without its checkpoint, which is left as it is: %v", found.Container, found.Problem))
	case found.Problem != nil:
		l.warn(s, checkpointDamaged, fmt.Sprintf("Container %s has lost its history: %v", found.Container, found.Problem))
	}
}
