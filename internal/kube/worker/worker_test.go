package worker

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestFailuresBackOffUpToTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithTimeout(t.Context(), time.Minute)
		defer stop()
		start := time.Now()
		var attempts []float64
		q := New(Options{Workers: 1, FirstRetry: time.Second, LastRetry: 3 * time.Second}, func(context.Context, string) error {
			if attempts = append(attempts, time.Since(start).Seconds()); len(attempts) < 5 {
				return errors.New("not yet")
			}
			return nil
		})
		q.Add("key")
		q.Add("key")
		q.Run(ctx)
		if want := []float64{0, 1, 3, 6, 9}; !slices.Equal(attempts, want) {
			t.Errorf("attempts after %v s, want %v", attempts, want)
		}
	})
}
