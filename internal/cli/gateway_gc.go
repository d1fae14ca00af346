package cli

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
)

// No fixed GOGC suits a proxy. Under load, a low one has the collector run many times a second. With a large table, a
// high one sets aside a multiple of the table for garbage that may never come.
const (
	leastGCPercent, mostGCPercent = 10, 200
	// leastGarbage may always gather between two collections, so that a burst does not begin with many.
	leastGarbage = 4 << 20
	// mostGarbage may, or half of the live heap if that is more. Objects that are made among much garbage keep its pages.
	mostGarbage = 16 << 20
	gcInterval  = time.Second
)

// paceGC leaves room for one interval's garbage, until ctx ends. It yields to GOGC.
func paceGC(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	debug.SetGCPercent(mostGCPercent)
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/allocs:bytes"}}
	var allocated, mostRoom uint64
	for worker.Sleep(ctx, gcInterval) == nil {
		metrics.Read(samples)
		live, garbage := samples[0].Value.Uint64(), samples[1].Value.Uint64()-allocated
		allocated += garbage
		percent := gcPercent(live, garbage)
		debug.SetGCPercent(int(percent))

		// After a burst, such as the first list, the runtime would take minutes to give the memory back.
		room := live * percent / 100
		if mostRoom = max(mostRoom, room); garbage < leastGarbage && mostRoom > room+leastGarbage {
			debug.FreeOSMemory()
			mostRoom = 0
		}
	}
}

func gcPercent(live, garbage uint64) uint64 {
	room := min(max(garbage, leastGarbage), max(mostGarbage, live/2))
	return min(max(100*room/max(live, 1), leastGCPercent), mostGCPercent)
}
