package dependent_test

import (
	"context"
	"net/http"
	"sync/atomic"

	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
)

// watchCounter counts the watches that their client has not cancelled.
type watchCounter struct {
	http.RoundTripper
	open *atomic.Int32
}

func (c watchCounter) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Query().Has("watch") {
		c.open.Add(1)
		context.AfterFunc(req.Context(), func() { c.open.Add(-1) })
	}
	return c.RoundTripper.RoundTrip(req)
}

func watchesEnd(f *fixture) {
	var open atomic.Int32
	config := f.cluster.Config()
	config.Wrap(func(rt http.RoundTripper) http.RoundTripper { return watchCounter{rt, &open} })
	var err error
	f.host, err = dependent.NewHost(config)
	labtest.Must(f, err)
	f.background(f.host.Run)
	watching := func(n int32, users ...*dependent.Set) func() bool {
		return func() bool {
			for _, s := range users {
				s.Inspect(f.Context())
			}
			return open.Load() == n
		}
	}

	a, b := f.set("a", deployment("kcm", 0, 0), deployment("mcm", 0, 0)), f.set("b", deployment("kcm", 0, 0))
	f.await("one watch for each name", watching(2, a, b))
	b.Inspect(f.Context()) // The Host runs by now.
	a.Unwatch()
	f.await("only the shared watch to stay", watching(1))
	b.Close()
	f.await("no watch to stay", watching(0))
	f.await("the watches to return with their use", watching(2, a))
}
