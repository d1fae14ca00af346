package gateway

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/gateway/graph"
	"github.com/holdfast-k8s/holdfast/internal/gateway/statefile"
	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
)

const (
	// syncPatience is how long a replica that starts waits for the cluster, before it serves what may be out of date.
	syncPatience = time.Second
	// staleSyncPatience is how much longer it waits if the cluster is answering, and the file is older than staleAge.
	// By then other pods may have its endpoints' addresses.
	staleSyncPatience, staleAge = 30 * time.Second, 5 * time.Minute
	// savePause gathers the changes of a burst into one write.
	savePause = 100 * time.Millisecond
	// saveRetry is the pause after a write has failed.
	saveRetry = 10 * time.Second
)

// statePath keeps apart the gateways that share a directory, by their clusters and their addresses.
func statePath(opts Options) string {
	if opts.StateDir == "" {
		return ""
	}
	id := sha256.Sum256(fmt.Append(nil, opts.Cluster.Host, opts.Cluster.CAData, opts.Addressing.Bind, opts.Addressing.Pool[:min(1, len(opts.Addressing.Pool))]))
	return filepath.Join(opts.StateDir, fmt.Sprintf("gateway-%x.state", id[:8]))
}

// restore gives the graph what the last run saved, and returns the names of those objects. It does so even if the
// cluster answers at once, since only the file has the last valid version of a Secret or a policy.
func (g *Gateway) restore(ctx context.Context) (refs []graph.Ref, _ graph.Result) {
	var all []graph.Saved
	if g.statePath != "" {
		var err error
		if all, err = statefile.Read(g.statePath); err != nil {
			klog.FromContext(ctx).Error(err, "The saved table is damaged; using what came before the damage", "path", g.statePath, "objects", len(all))
		}
	}
	for _, saved := range all {
		if saved.Ref.Kind != graph.KindPod { // No list would confirm those.
			refs = append(refs, saved.Ref)
		}
	}
	return refs, g.graph.Restore(time.Now(), all)
}

// savedAge is how long ago the file last changed.
func (g *Gateway) savedAge() time.Duration {
	info, err := os.Stat(g.statePath)
	if err != nil {
		return 0
	}
	return time.Since(info.ModTime())
}

// save keeps the file current, until updated is closed.
func (g *Gateway) save(ctx context.Context, updated <-chan struct{}) {
	file, failing := statefile.Writer{Path: g.statePath}, false
	defer file.Close()
	for open := true; open; {
		if !failing {
			_, open = <-updated
		} else if ctx.Err() != nil {
			return
		}
		err := g.saveChanges(&file)
		if err != nil && !failing {
			klog.FromContext(ctx).Error(err, "Cannot save the table; a restart would need the API server. Set --state-dir", "path", g.statePath)
		}
		pause := savePause
		if failing = err != nil; failing {
			g.metrics.failedSaves.Inc()
			pause = saveRetry
		}
		_ = worker.Sleep(ctx, pause)
	}
}

func (g *Gateway) saveChanges(file *statefile.Writer) error {
	g.mu.Lock()
	objects, write := g.graph.TakeUnsaved(), file.Append
	canAppend := g.statePath == "" || file.CanAppend(objects)
	if !canAppend {
		objects, write = g.graph.TakeAll(), file.Replace
	}
	g.mu.Unlock()
	if g.statePath == "" || canAppend && len(objects) == 0 {
		return nil
	}
	return write(objects)
}
