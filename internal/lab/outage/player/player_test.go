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
			if got := play(t, scenario, setup).Endpoints; got.Working != 3 || got.Dead != dead {
				t.Errorf("measured %+v, want 3 working and %d dead", got, dead)
			}
		})
	}
}

func TestSentinel(t *testing.T) {
	labtest.NeedNamespace(t)
	const header = "setups sentinel\nnodes 5\nwriters 0-2\nalways lost = 0\n"
	for name, steps := range map[string]string{
		// Only the policy holds at first. Then the writers are back, through node 4's agent.
		"relay": `
			always marked 0-2,4 = 0
			cut all
			kill 3
			until G+4M
			expect dead 3 = 1
			heal 4
			within 4G dead = 0
			within 4G marked 3 = 1
			within 4G tainted 0-2 = 3
			heal all
			reboot 3
			within 4G leftovers = 0`,
		// The maximum time is 12 G, so it is the agents that end the hold.
		"writers-die": `
			always marked 3-4 = 0
			kill 0-2
			expect dead 0-2 = 3
			within 4G dead = 0
			within 4G marked = 3`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scenario, err := outage.Parse(name, header+steps)
			labtest.Must(t, err)
			play(t, scenario, outage.Sentinel)
		})
	}
}

func play(t *testing.T, scenario outage.Scenario, setup outage.Setup) outage.Result {
	t.Helper()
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
	return result
}
