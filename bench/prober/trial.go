package main

import (
	"context"
	"fmt"
	"log"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// A trial is a measurement that needs a lab to itself. It keeps its own result.
type trial interface {
	fmt.Stringer
	setUp(context.Context, *lab.Lab) error
	measure(context.Context) error
}

// runTrials runs trials side by side, in batches. Starting a cluster takes all the
// CPU there is, so no trial measures while another sets up.
func runTrials[T trial](ctx context.Context, b *bench, trials []T) error {
	for batch := range slices.Chunk(trials, b.parallel) {
		if err := runBatch(ctx, b, batch); err != nil {
			return err
		}
	}
	return nil
}

func runBatch[T trial](ctx context.Context, b *bench, batch []T) error {
	labs := make([]*lab.Lab, len(batch))
	for i, t := range batch {
		var err error
		if labs[i], err = b.dir.Lab(t.String()); err != nil {
			return err
		}
		defer labs[i].Close()
	}
	each := func(stage string, do func(context.Context, int) error) error {
		log.Printf("%s %v", stage, batch)
		g, ctx := errgroup.WithContext(ctx)
		for i, t := range batch {
			g.Go(func() error {
				if err := do(ctx, i); err != nil {
					return fmt.Errorf("%s %v: %w", stage, t, err)
				}
				return nil
			})
		}
		return g.Wait()
	}
	if err := each("setting up", func(ctx context.Context, i int) error { return batch[i].setUp(ctx, labs[i]) }); err != nil {
		return err
	}
	return each("measuring", func(ctx context.Context, i int) error { return batch[i].measure(ctx) })
}
