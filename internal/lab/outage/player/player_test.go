package player

import (
	"context"
	"testing"

	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/outage"
)

func TestMain(m *testing.M) { labtest.MainInNamespace(m) }

// The bounds are wide, since other tests share the machine.
const deathInACut = `
setups manager prober
nodes 4

always lost = 0
cut all
kill 0
expect dead = 1
within 4G holding = 1
manager: within 4G dead = 0
prober: within 4G controller-manager = 0
prober: within 4G lowered = 3
expect leftovers >= 1
measure
heal all
reboot 0
within 6G leftovers = 0
within 6G controller-manager = 1
`

func TestPlay(t *testing.T) {
	labtest.NeedNamespace(t)
	scenario, err := outage.Parse("death-in-a-cut", deathInACut)
	labtest.Must(t, err)
	// Only the controller manager can tell the dead node from the others.
	for setup, dead := range map[outage.Setup]int{outage.Manager: 0, outage.Prober: 1} {
		t.Run(string(setup), func(t *testing.T) {
			t.Parallel()
			opts := Options{Setup: setup, Timings: outage.ShortTimings(), Nodes: fleet.Simulated, Serving: labtest.AwaitCPU(t)}
			ctx, cancel := context.WithTimeout(t.Context(), 3*labtest.Patience)
			defer cancel()
			cluster, err := Start(ctx, labtest.New(t), scenario, opts)
			labtest.Must(t, err)
			result, err := cluster.Play(ctx)
			labtest.Must(t, err)
			for _, failure := range result.Wrong {
				t.Error(failure)
			}
			if got := result.Endpoints; got.Working != 3 || got.Dead != dead {
				t.Errorf("measured %+v, want 3 working and %d dead", got, dead)
			}
		})
	}
}
