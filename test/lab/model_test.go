package lab

import (
	"context"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/outage"
	"github.com/holdfast-k8s/holdfast/internal/lab/outage/player"
	"github.com/holdfast-k8s/holdfast/internal/lab/simulator"
)

// TestModelOfStock compares the simulator's model of kube-controller-manager with the real one.
func TestModelOfStock(t *testing.T) {
	t.Parallel()
	timings := outage.Timings{Grace: 12 * time.Second, Renewal: 2 * time.Second, Partial: 10 * time.Second, Monitor: time.Second}
	// The last renewals can be R apart, and the controllers' passes 2 M. The rest is for
	// a busy machine. A zone's two evictions are 10 s apart, which must be told from none.
	tolerance := timings.Renewal + 2*timings.Monitor + 2*time.Second

	for name, tc := range map[string]struct {
		steps string
		// The real controller can taint a zone's first node just as it finds that all are down,
		// and then leaves that taint. If evictions went on, there would be two in each zone.
		strayEvictions int
	}{
		"a zone dies, and its pods are evicted one by one": {"kill zone-a\nwait G+P+28s", 0},
		"all are cut off, and evictions stop":              {"cut all\nwait G+P+18s", 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scenario, err := outage.Parse(name, "setups stock\nnodes 4\nzones 2\n"+tc.steps)
			labtest.Must(t, err)
			l := labtest.New(t)
			cluster, err := player.Start(t.Context(), l, scenario, player.Options{
				Setup: outage.Stock, Timings: timings, Nodes: fleet.Simulated, Serving: labtest.AwaitCPU(t),
				ManagerArgs: []string{"--vmodule=node_lifecycle_controller=4"},
			})
			labtest.Must(t, err)

			got := playTimeline(t, simulator.New(scenario.Layout, outage.Stock, timings), scenario, timings)
			want := playTimeline(t, cluster, scenario, timings)
			if len(want[nodesMarked]) == 0 {
				t.Error("the real controller marked no node")
			}
			delay := timeLostToStaleCache(t, l)
			for _, event := range []event{podsEvicted, podsReplaced} {
				for i := range got[event] {
					got[event][i] += delay
				}
			}
			for _, event := range []event{nodesMarked, endpointsGone, podsEvicted, podsReplaced} {
				t.Logf("%s: at %v in the model, and %v in the lab", event, got[event], want[event])
				if stray := len(want[event]) - len(got[event]); event == podsEvicted && stray > 0 && stray <= tc.strayEvictions {
					continue
				}
				if len(got[event]) != len(want[event]) {
					t.Errorf("%s: %d in the model, and %d in the lab", event, len(got[event]), len(want[event]))
					continue
				}
				for i := range want[event] {
					if off := (got[event][i] - want[event][i]).Abs(); off > tolerance {
						t.Errorf("%s: number %d is %s off, and may be %s", event, i+1, off, tolerance)
					}
				}
			}
		})
	}
}

// timeLostToStaleCache is for a race that the model leaves out. If the real controller comes to taint
// a node before its cache shows that it has marked it, it skips the node, and the zone waits for its next turn.
func timeLostToStaleCache(t *testing.T, l *lab.Lab) time.Duration {
	t.Helper()
	const evictionInterval = 10 * time.Second
	log := labtest.ReadFile(t, filepath.Join(l.LogDir(), "tenant-kube-controller-manager.log"))
	return evictionInterval * time.Duration(strings.Count(log, "Node was in a taint queue, but it's ready now"))
}

type event string

const (
	nodesMarked   event = "nodes marked"
	endpointsGone event = "endpoints gone"
	podsEvicted   event = "pods evicted"
	podsReplaced  event = "new endpoints"
)

// timeline is a cluster that notes when each count first reaches 1, 2 and so on.
type timeline struct {
	outage.Cluster
	start    time.Time
	original map[string]bool
	times    map[event][]time.Duration
}

func playTimeline(t *testing.T, cluster outage.Cluster, scenario outage.Scenario, timings outage.Timings) map[event][]time.Duration {
	t.Helper()
	line := &timeline{Cluster: cluster, start: cluster.Now(), times: map[event][]time.Duration{}}
	_, err := outage.Play(t.Context(), line, scenario, outage.Stock, timings)
	labtest.Must(t, err)
	return line.times
}

func (l *timeline) Observe(ctx context.Context) (outage.Observation, error) {
	o, err := l.Cluster.Observe(ctx)
	if l.original == nil {
		l.original = map[string]bool{}
		for _, pod := range o.Pods {
			l.original[pod.ID] = true
		}
	}

	counts := map[event]int{endpointsGone: len(l.original)}
	for _, node := range o.Nodes {
		if node.Marked {
			counts[nodesMarked]++
		}
	}
	for _, pod := range o.Pods {
		if pod.Terminating {
			counts[podsEvicted]++
		}
		if pod.Endpoint && l.original[pod.ID] {
			counts[endpointsGone]--
		} else if pod.Endpoint {
			counts[podsReplaced]++
		}
	}
	for event, count := range counts {
		for len(l.times[event]) < count {
			l.times[event] = append(l.times[event], l.Now().Sub(l.start).Round(100*time.Millisecond))
		}
	}
	return o, err
}
