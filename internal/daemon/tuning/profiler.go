package tuning

import (
	"context"
	"fmt"

	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/daemon/diagnostics"
)

// A profiler is the pprof endpoint. It has no authentication, so it listens on
// loopback only.
type profiler struct {
	port uint16 // 0 while closed
	stop func()
}

// moveTo closes the old port only once the new one is open.
func (p *profiler) moveTo(ctx context.Context, port uint16) error {
	if port == p.port {
		return nil
	}
	next := profiler{port: port}
	if port != 0 {
		var err error
		if next.stop, err = diagnostics.Serve(ctx, diagnostics.Addresses{Profiling: fmt.Sprint("127.0.0.1:", port)}, nil, nil); err != nil {
			return fmt.Errorf("spec.pprof.port: %w", err)
		}
	}
	p.close(ctx)
	*p = next
	return nil
}

func (p *profiler) close(ctx context.Context) {
	if p.port != 0 {
		p.stop()
		klog.FromContext(ctx).Info("Stopped serving profiles", "port", p.port)
		*p = profiler{}
	}
}
