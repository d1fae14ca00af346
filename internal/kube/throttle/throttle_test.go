package throttle

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"
)

// drain returns how long it takes for each config's limiter to admit n requests.
func drain(t *testing.T, n int, configs ...*rest.Config) time.Duration {
	start := time.Now()
	var wg sync.WaitGroup
	for _, config := range configs {
		for range n {
			wg.Go(func() {
				if err := config.RateLimiter.Wait(t.Context()); err != nil {
					t.Error(err)
				}
			})
		}
	}
	wg.Wait()
	return time.Since(start).Round(time.Millisecond)
}

func TestLimits(t *testing.T) {
	flags := rest.Config{QPS: 2, Burst: 10}
	for _, c := range []struct {
		name   string
		config rest.Config
		rates  []Rate
		want   time.Duration // for two clients to make 30 requests each
	}{
		{"each client has its own bucket", flags, nil, 10 * time.Second},
		{"client-go's defaults", rest.Config{}, nil, 4 * time.Second},
		{"no limit", rest.Config{QPS: -1}, nil, 0},
		{"an override is shared", flags, []Rate{{2, 10}}, 25 * time.Second},
		{"it raises too", flags, []Rate{{50, 10}}, time.Second},
		{"it limits clients without a limit", rest.Config{QPS: -1}, []Rate{{50, 10}}, time.Second},
		{"the flags return", flags, []Rate{{50, 10}, {}}, 10 * time.Second},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				o := NewOverride()
				first := o.Limit(&c.config)
				second := Apart(first)
				for _, rate := range c.rates {
					o.Set(rate)
				}
				if got := drain(t, 30, first, second); got != c.want {
					t.Errorf("it took %v, want %v", got, c.want)
				}
			})
		})
	}
}

func TestWaitingRequestsMoveToANewSetting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := NewOverride()
		o.Set(Rate{QPS: 0.01, Burst: 1})
		time.AfterFunc(time.Second, func() { o.Set(Rate{QPS: 100, Burst: 1}) })
		if got := drain(t, 102, o.Limit(new(rest.Config))); got != 2*time.Second {
			t.Errorf("it took %v, want 2s", got)
		}
	})
}

func TestTheSameRateDoesNotRefill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := NewOverride()
		limiter := o.Limiter(new(rest.Config))
		if !o.Set(Rate{1, 1}) || !limiter.TryAccept() {
			t.Fatal("a new bucket is not full")
		}
		if o.Set(Rate{1, 1}) || limiter.TryAccept() {
			t.Error("the bucket was replaced")
		}
	})
}

func TestWaitEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter := NewOverride().Limiter(&rest.Config{QPS: 0.01, Burst: 1})
		limiter.Accept()
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		if err := limiter.Wait(ctx); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v, want the context's error", err)
		}
	})
}
