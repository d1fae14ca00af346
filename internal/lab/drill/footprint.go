package drill

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// A footprint is what the two replicas of a part take up together. Their sum does
// not depend on which of them leads.
type footprint struct {
	goroutines int
	heapMiB    float64
}

type footprints map[*part]footprint

// flat is the most that a part may take up at rest, after it once took up f. The
// allowance is for idle connections, pools, and series of metrics that are new.
func (f footprint) flat() footprint {
	return footprint{goroutines: f.goroutines + f.goroutines/50 + 12, heapMiB: 1.1*f.heapMiB + 2}
}

// bounded is the most that it may take up in the middle of any fault.
func (f footprint) bounded() footprint {
	return footprint{goroutines: 2*f.goroutines + 200, heapMiB: 2*f.heapMiB + 20}
}

func (f footprint) within(limit footprint) error {
	if f.goroutines > limit.goroutines || f.heapMiB > limit.heapMiB {
		return fmt.Errorf("%d goroutines and %.1f MiB of live heap, where the limits are %d and %.1f", f.goroutines, f.heapMiB, limit.goroutines, limit.heapMiB)
	}
	return nil
}

func (p *part) footprint(ctx context.Context) (f footprint, err error) {
	for _, r := range p.replicas {
		if _, err := r.profile(ctx, "/debug/pprof/heap?gc=1"); err != nil {
			return f, err
		}
		m, err := r.metrics(ctx)
		if err != nil {
			return f, err
		}
		goroutines, goroutinesErr := m.Value("go_goroutines")
		heap, heapErr := m.Value("go_memstats_heap_alloc_bytes")
		if err := errors.Join(goroutinesErr, heapErr); err != nil {
			return f, err
		}
		f.goroutines += int(goroutines)
		f.heapMiB += heap / (1 << 20)
	}
	return f, nil
}

// restingFootprints waits until no part's goroutines change any more, and each part
// is back at about its earlier footprint, if there is one.
func (e *environment) restingFootprints(ctx context.Context, before footprints) (footprints, error) {
	last := footprints{}
	return last, await(ctx, timeout, "goroutines and memory to be flat", func(ctx context.Context) (unsettled error) {
		if err := lab.Wait(ctx, 2*time.Second); err != nil {
			return err
		}
		for _, p := range e.parts {
			f, err := p.footprint(ctx)
			if change := f.goroutines - last[p].goroutines; err == nil && max(change, -change) > 2+f.goroutines/200 {
				err = fmt.Errorf("its goroutines went from %d to %d", last[p].goroutines, f.goroutines)
			} else if err == nil && before != nil {
				err = f.within(before[p].flat())
			}
			if last[p] = f; err != nil {
				unsettled = errors.Join(unsettled, fmt.Errorf("%s: %w", p.name, err))
			}
		}
		return unsettled
	})
}

// ceiling catches a part that runs away, without waiting for the next rest.
func (e *environment) ceiling(before footprints) check {
	return check{20 * time.Second, func(ctx context.Context) error {
		for _, p := range e.parts {
			if f, err := p.footprint(ctx); err == nil { // A frozen replica does not answer.
				if err := f.within(before[p].bounded()); err != nil {
					return fmt.Errorf("%s has %w", p.name, err)
				}
			}
		}
		return nil
	}}
}
