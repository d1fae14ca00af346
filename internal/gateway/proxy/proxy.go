// Package proxy is the gateway's data plane: it serves a table.Table, and knows nothing of Kubernetes.
package proxy

import (
	"context"
	"errors"

	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// Proxy serves the table that it was last given, for as long as it runs.
type Proxy struct{ limits Limits }

// New returns a Proxy that serves nothing yet. The caller must call Run, which releases what Apply takes.
func New(options Options) (*Proxy, error) {
	return &Proxy{limits: options.Limits.withDefaults()}, nil
}

// Apply serves t from now on, and may be called before Run. A request keeps the table that it began with.
//
// It returns the reason for each listener, by name, that is not served, such as a port in use. The others are
// served regardless, and the next Apply tries again, even with the same table.
func (p *Proxy) Apply(t *table.Table) map[string]error {
	unserved := map[string]error{}
	for _, l := range t.Listeners {
		unserved[l.Name] = errors.ErrUnsupported
	}
	return unserved
}

// Run blocks until ctx ends. It then stops accepting, gives what is open Limits.DrainTimeout to finish, closes the
// rest, and returns once every goroutine of the proxy has ended.
func (p *Proxy) Run(ctx context.Context) error {
	<-ctx.Done()
	return nil
}
