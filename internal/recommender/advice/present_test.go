package advice

import (
	"math"
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

const gib = 1 << 30

var start = time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC)

// using returns a container that has had one sample.
func using(cpu, memory int64) Case {
	c := Case{Model: new(sizing.Model), Policy: Settings{}.Policy("", nil, nil)}
	c.Model.Add(sizing.Sample{At: start, CPU: cpu, Memory: memory})
	return c
}

func TestThePresentRequestStandsWithoutConfidence(t *testing.T) {
	c := using(300, gib/2)
	c.CPU, c.Memory = Present{Request: 100, Unsure: true}, Present{Request: 8 * gib, Unsure: true}
	got := c.Decide()
	if m := got.Memory; m.Target != 8*gib || m.Upper < m.Target || m.Uncapped > gib {
		t.Errorf("one quiet sample gives %+v", m)
	}
	if got.CPU.Target < 300 {
		t.Errorf("usage above the request gives %+v", got.CPU)
	}
}

// underHPA returns the request and the replicas after four weeks of a daily cycle, in which
// the pods get each new target at once.
func underHPA(request, peakLoad int64, seen bool) (int64, int) {
	const least, most = 2, 200
	c, replicas := Case{Model: new(sizing.Model), Policy: Settings{}.Policy("", nil, nil), InPlace: seen}, 4
	for minute := 0; minute <= 28*24*60; minute += 10 {
		load := float64(peakLoad) * (0.75 + 0.25*math.Cos(2*math.Pi*float64(minute)/(24*60)))
		if ratio := load / float64(replicas) / (0.6 * float64(request)); math.Abs(ratio-1) > 0.1 {
			replicas = min(max(int(math.Ceil(ratio*float64(replicas))), least), most)
		}
		c.Model.Add(sizing.Sample{At: start.Add(time.Duration(minute) * time.Minute), CPU: int64(load) / int64(replicas), Memory: gib})
		if c.CPU = (Present{Request: request, Unsure: minute < 24*60}); seen {
			c.CPU.HPA = &HPA{Utilization: 60, AtMin: replicas == least, AtMax: replicas == most}
		}
		c.Published = c.Decide()
		request = c.Published.CPU.Target
	}
	return request, replicas
}

func TestNoSpiralWithAnHPA(t *testing.T) {
	if request, replicas := underHPA(1000, 2400, false); request > 500 {
		t.Fatalf("the simulation has no spiral to prevent: it ends at %dm x %d", request, replicas)
	}
	for name, test := range map[string]struct {
		request, load, least, most int64
		replicas                   int
	}{
		"the HPA scales":         {1000, 2400, 1000, 1000, 4},
		"it has many replicas":   {1000, 60_000, 1000, 1000, 100},
		"it cannot remove a pod": {8000, 1000, 800, 1000, 2},
		"it cannot add a pod":    {100, 100_000, 500, 600, 200},
	} {
		request, replicas := underHPA(test.request, test.load, true)
		if request < test.least || request > test.most || math.Abs(float64(replicas)/float64(test.replicas)-1) > 0.1 {
			t.Errorf("where %s, %dm becomes %dm x %d", name, test.request, request, replicas)
		}
	}
}

func TestAKillRaisesMemoryUnderAnHPA(t *testing.T) {
	c := using(100, gib/2)
	c.Memory = Present{Request: gib, HPA: &HPA{Utilization: 60}}
	c.Model.AddOOM(start, 2*gib)
	if got := c.Decide().Memory; got.Lower != 2*gib || got.Target != 2*gib {
		t.Errorf("got %+v", got)
	}
}

func TestTargetsFitThePodAndTheNode(t *testing.T) {
	killed := using(100, gib)
	killed.Model.AddOOM(start, 100*gib)
	small := using(100, gib/4)
	needs := small.Decide().Memory.Target
	sidecar := small
	sidecar.Sidecar, sidecar.Memory.Request = true, gib
	memory := func(amount int64) sizing.Resources { return sizing.Resources{Memory: amount} }

	for name, test := range map[string]struct {
		pod  Pod
		want int64
	}{
		"nothing is known":         {Pod{Containers: []Case{killed}}, 100 * gib},
		"a budget":                 {Pod{Containers: []Case{killed}, Budget: memory(4 * gib)}, 4 * gib},
		"a budget that is shared":  {Pod{Containers: []Case{killed, small}, Others: memory(gib), Budget: memory(4 * gib)}, 3*gib - needs},
		"a sidecar keeps its part": {Pod{Containers: []Case{killed, sidecar}, Budget: memory(4 * gib)}, 3 * gib},
		"a node":                   {Pod{Containers: []Case{killed, small}, LargestNode: memory(10 * gib)}, 9*gib - needs},
		"usage fills the node":     {Pod{Containers: []Case{using(100, 31*gib)}, LargestNode: memory(32 * gib)}, 31 * gib},
		"its node is scaled away":  {Pod{Containers: []Case{using(100, 31*gib)}, LargestNode: memory(8 * gib)}, using(100, 31*gib).Decide().Memory.Target},
	} {
		got := test.pod.Decide()
		if m := got[0].Memory; m.Target != test.want || m.Lower > m.Target || len(got) > 1 && got[1].Memory.Target != needs {
			t.Errorf("%s: got %+v, want %d", name, got, test.want)
		}
	}
}

func TestACrashLoopTakesNothingFromAnotherContainer(t *testing.T) {
	healthy, looping := using(100, 10*gib), using(100, gib)
	looping.Model.AddOOM(start, 100*gib)
	needs := healthy.Decide().Memory.Target
	healthy.Memory.Request, looping.Memory.Request = 12*gib, gib
	for range 3 {
		got := Pod{Containers: []Case{healthy, looping}, Budget: sizing.Resources{Memory: 16 * gib}}.Decide()
		if got[0].Memory.Target != needs || got[1].Memory.Target != 16*gib-needs {
			t.Fatalf("one needs %d, and they get %+v", needs, got)
		}
		healthy.Memory.Request, looping.Memory.Request = got[0].Memory.Target, got[1].Memory.Target
	}
}

func TestNoContainerIsSqueezedToNothing(t *testing.T) {
	helper := using(100, gib)
	needs := helper.Decide().Memory.Target
	memory := func(amount int64) sizing.Resources { return sizing.Resources{Memory: amount} }
	for _, others := range []int64{32*gib - 1, 32 * gib, 60 * gib} {
		if got := (Pod{Containers: []Case{helper}, Others: memory(others), LargestNode: memory(32 * gib)}).Decide()[0].Memory; got.Target != needs {
			t.Errorf("beside %d bytes that wait for a larger node, it gets %+v", others, got)
		}
	}
	// The API server would refuse even a byte.
	if got := (Pod{Containers: []Case{helper}, Others: memory(4 * gib), Budget: memory(4 * gib)}).Decide()[0].Memory; got.Target != 0 {
		t.Errorf("in a pod that is full, it gets %+v", got)
	}
}

func TestAnHPAThatCannotScaleLetsTheRequestFall(t *testing.T) {
	c := using(100, gib)
	c.CPU = Present{Request: 8000, HPA: &HPA{Utilization: 50, AtMin: true, AtMax: true}}
	if got := c.Decide().CPU; got.Target != 2*got.Uncapped {
		t.Errorf("got %+v", got)
	}
}
