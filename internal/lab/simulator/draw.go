package simulator

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/lab/outage"
)

// AllTimings returns the lab's timings, and the defaults with each usual grace.
func AllTimings() []outage.Timings {
	earlier := outage.DefaultTimings()
	earlier.Grace = 40 * time.Second
	return []outage.Timings{outage.ShortTimings(), earlier, outage.DefaultTimings()}
}

// choice is a value, and how often it is drawn against the others.
type choice[T any] struct {
	weight int
	value  T
}

func pick[T any](r *rand.Rand, choices []choice[T]) T {
	total := 0
	for _, c := range choices {
		total += c.weight
	}
	n := r.IntN(total)
	for _, c := range choices[:len(choices)-1] {
		if n -= c.weight; n < 0 {
			return c.value
		}
	}
	return choices[len(choices)-1].value
}

// Most bugs show in small clusters and at short timings, which are also the cheapest.
var (
	setups  = []choice[outage.Setup]{{5, outage.Manager}, {2, outage.NoRoute}, {3, outage.Prober}}
	timings = []choice[outage.Timings]{{14, AllTimings()[0]}, {1, AllTimings()[1]}, {1, AllTimings()[2]}}
	sizes   = []choice[[2]int]{{60, [2]int{1, 2}}, {800, [2]int{3, 6}}, {120, [2]int{7, 12}}, {19, [2]int{13, 25}}, {1, [2]int{51, 70}}}
)

// A fault is an action, and the one that ends it, if any does.
type fault struct {
	begin, end outage.Verb
	onNodes    bool
}

var (
	commonFaults = []choice[fault]{
		{20, fault{outage.Cut, outage.Heal, true}},
		{8, fault{outage.Hang, outage.Heal, true}},
		{6, fault{outage.Isolate, outage.Heal, true}},
		{14, fault{outage.Kill, outage.Reboot, true}},
		{6, fault{outage.Reboot, "", true}},
		{3, fault{outage.Skew, "", true}},
		{2, fault{outage.ExpireCertificates, "", true}},
		{2, fault{outage.Join, "", false}},
		{3, fault{outage.StopAPIServer, outage.StartAPIServer, false}},
		{1, fault{outage.StopEtcd, outage.StartEtcd, false}},
		{6, fault{outage.RestartManager, "", false}},
	}
	faults = map[outage.Setup][]choice[fault]{
		outage.NoRoute: commonFaults,
		outage.Manager: slices.Concat(commonFaults, []choice[fault]{
			{6, fault{outage.StopPod, outage.ResumePod, true}},
			{6, fault{outage.HangPod, outage.ResumePod, true}},
			{5, fault{outage.HidePods, outage.ShowPods, true}},
			{3, fault{outage.Roll, "", false}},
			{3, fault{outage.BlockRoute, outage.UnblockRoute, false}},
		}),
		outage.Prober: slices.Concat(commonFaults, []choice[fault]{
			{8, fault{outage.RestartProber, "", false}},
			{4, fault{outage.Blind, outage.Unblind, false}},
			{2, fault{outage.StopHost, outage.StartHost, false}},
		}),
	}
	proberVerbs = []outage.Verb{outage.RestartProber, outage.Blind, outage.Unblind, outage.StopHost, outage.StartHost}
)

// Draw returns the history with that number among those of a seed.
func Draw(seed, number uint64) History {
	r := rand.New(rand.NewPCG(seed, number))
	h := History{Setup: pick(r, setups), Timings: pick(r, timings)}
	h.Name, h.Setups, h.Layout = fmt.Sprintf("seed-%d-history-%d", seed, number), []outage.Setup{outage.Stock, h.Setup}, drawLayout(r)

	var ends []outage.Step // of the faults that are in force
	for range 1 + r.IntN(7) {
		var step outage.Step
		if len(ends) > 0 && r.IntN(3) == 0 {
			i := r.IntN(len(ends))
			step = ends[i]
			ends = slices.Delete(ends, i, i+1)
			if len(step.Nodes) > 1 && r.IntN(2) == 0 {
				step.Nodes = drawSubset(r, step.Nodes, 1+r.IntN(len(step.Nodes)))
			}
		} else {
			f := pick(r, faults[h.Setup])
			if step.Verb = f.begin; f.onNodes {
				step.Nodes = drawNodes(r, h.Layout)
			}
			if f.end != "" {
				ends = append(ends, outage.Step{Verb: f.end, Nodes: step.Nodes})
			}
		}
		if step.Verb == outage.Join {
			step.Count = 1 + r.IntN(3)
		}
		if step.Verb == outage.Skew {
			step.Span.Fixed = time.Duration(r.IntN(1201)-600) * time.Second
		}
		if slices.Contains(proberVerbs, step.Verb) {
			step.Only = []outage.Setup{outage.Prober}
		}
		h.Steps = append(h.Steps, step, outage.Step{Verb: outage.Wait, Span: drawWait(r)})
	}
	if r.IntN(12) == 0 { // long enough for any hold without evidence to end
		h.Steps[len(h.Steps)-1].Span = outage.Span{P: 3, G: 3}
	}
	return h
}

func drawLayout(r *rand.Rand) outage.Layout {
	size := pick(r, sizes)
	l := outage.Layout{Workers: size[0] + r.IntN(size[1]-size[0]+1), PodsPerNode: 1 + r.IntN(4)/3}
	if r.IntN(2) == 0 {
		l.Zones = min(l.Workers, 2+r.IntN(2))
	}
	if r.IntN(5) == 0 {
		l.ControlPlane, l.ControlPlaneWorkloads = 1+r.IntN(3), r.IntN(2) == 0
	}
	return l
}

// drawNodes returns one worker, all of them, a zone, or any other share.
func drawNodes(r *rand.Rand, l outage.Layout) []int {
	workers := make([]int, l.Workers)
	for i := range workers {
		workers[i] = i
	}
	switch kind := r.IntN(10); {
	case kind < 3:
		return drawSubset(r, workers, 1)
	case kind < 5:
		return workers
	case kind < 6 && l.Zones > 0:
		zone := r.IntN(l.Zones)
		return slices.DeleteFunc(workers, func(n int) bool { return n%l.Zones != zone })
	default:
		return drawSubset(r, workers, 1+r.IntN(l.Workers))
	}
}

func drawSubset(r *rand.Rand, nodes []int, size int) []int {
	nodes = slices.Clone(nodes)
	r.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	slices.Sort(nodes[:size])
	return nodes[:size]
}

// drawWait favours the times around which something is decided.
func drawWait(r *rand.Rand) outage.Span {
	renewals := func(from, to float64) float64 { return math.Round(100*(from+r.Float64()*(to-from))) / 100 }
	switch kind := r.IntN(20); {
	case kind < 6:
		return outage.Span{R: renewals(0, 1)}
	case kind < 11:
		return outage.Span{R: renewals(1, 3)}
	case kind < 18:
		return outage.Span{G: 1, R: renewals(-1, 2)}
	default:
		return outage.Span{P: 1, R: renewals(0, 6)}
	}
}
