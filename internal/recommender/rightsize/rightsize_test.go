package rightsize

import (
	"encoding/csv"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/holdfast-k8s/holdfast/internal/recommender/history"
	"github.com/holdfast-k8s/holdfast/internal/recommender/present"
	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

func TestMain(m *testing.M) {
	// The same cases on every run, unless -rapid.seed asks for others.
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "5000")); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

const mi = 1 << 20

// sizes takes millicores and MiB.
func sizes(cpuRequest, cpuLimit, memoryRequest, memoryLimit int64) present.Each[present.Size] {
	return present.Each[present.Size]{{Request: cpuRequest, Limit: cpuLimit}, {Request: memoryRequest * mi, Limit: memoryLimit * mi}}
}

func deployment(name string, containers ...present.Container) *present.Workload {
	for i := range containers {
		containers[i].Name, containers[i].Patchable = fmt.Sprint("c", i), true
	}
	return &present.Workload{Namespace: "shop", Kind: "Deployment", Name: name, Replicas: 2, Containers: containers, Patchable: true, AllKillsKnown: true}
}

// using has each container of a workload peak at the model's target, which is in millicores and MiB.
func using(w *present.Workload, cpu, memory int64) *group {
	g := &group{workload: w}
	for i, c := range w.Containers {
		amounts := sizing.Resources{CPU: cpu, Memory: memory * mi}
		u := usage{
			name: "shop/" + w.Name + "/" + c.Name, container: c.Name, span: 7 * 24 * time.Hour, pods: float64(w.Replicas), present: &w.Containers[i],
			recommended: sizing.Recommendation{Lower: amounts, Target: amounts, Upper: amounts}, known: present.Each[bool]{true, true}, peak: amounts,
		}
		u.learnKills()
		g.usages = append(g.usages, u)
	}
	return g
}

func table(t *testing.T, plan *Plan) string {
	t.Helper()
	var text strings.Builder
	if err := plan.WriteTable(&text); err != nil {
		t.Fatal(err)
	}
	return regexp.MustCompile(`  +`).ReplaceAllString(text.String(), " | ")
}

func TestAdviceForAContainer(t *testing.T) {
	type container = present.Container
	for name, c := range map[string]struct {
		container
		with func(*group)
		// Each uses 500m and 1000Mi.
		want string
	}{
		"over-sized":  {container: container{Sizes: sizes(2000, 4000, 4000, 4000)}, want: "2000m -> 500m | 4000m | 4000Mi -> 1000Mi | 4000Mi | -3.00 | -5.86"},
		"near enough": {container: container{Sizes: sizes(540, 0, 950, 0)}, want: "540m (500m) | - | 950Mi (1000Mi) | - | 0 | 0"},
		"over its limit": {
			container: container{Sizes: sizes(100, 400, 950, 950)},
			want:      "100m -> 500m | 400m -> 600m | 950Mi -> 1000Mi | 950Mi -> 1200Mi | +0.80 | +0.10 | under-sized",
		},
		"without requests": {want: "none -> 500m | - | none -> 1000Mi | - | +1.00 | +1.95 | no-request"},
		"Guaranteed": {
			container: container{Sizes: sizes(4000, 4000, 900, 900)},
			want:      "4000m -> 1000m | 4000m -> 1000m | 900Mi -> 1200Mi | 900Mi -> 1200Mi | -6.00 | +0.59 | under-sized,guaranteed",
		},
		"Guaranteed, and idle": {
			container: container{Sizes: sizes(2500, 2500, 1200, 1200)}, with: func(g *group) { g.usages = using(g.workload, 10, 1000).usages },
			want: "2500m -> 1000m | 2500m -> 1000m | 1200Mi (1000Mi) | 1200Mi | -3.00 | 0 | guaranteed",
		},
		"Guaranteed, and idle with less than a core": {
			container: container{Sizes: sizes(500, 500, 1200, 1200)}, with: func(g *group) { g.usages = using(g.workload, 10, 1000).usages },
			want: "500m (25m) | 500m | 1200Mi (1000Mi) | 1200Mi | 0 | 0 | guaranteed",
		},
		"Guaranteed, and maybe killed once": {
			container: container{Sizes: sizes(1000, 1000, 4000, 4000)}, with: func(g *group) { g.workload.AllKillsKnown = false },
			want: "1000m (500m) | 1000m | 4000Mi (1000Mi) | 4000Mi | 0 | 0 | guaranteed",
		},
		"under an HPA": {
			container: container{Sizes: sizes(1000, 0, 2000, 0), Autoscaled: present.Each[bool]{present.CPU: true}},
			want:      "1000m (500m) | - | 2000Mi -> 1000Mi | - | 0 | -1.95 | hpa",
		},
		"killed": {
			container: container{Sizes: sizes(500, 0, 1000, 1500), KilledAt: []int64{1500 * mi}},
			want:      "500m | - | 1000Mi -> 1800Mi | 1500Mi -> 1800Mi | 0 | +1.56 | oom-killed,under-sized",
		},
		"killed, and raised since": {
			container: container{Sizes: sizes(500, 0, 4000, 4000), KilledAt: []int64{1500 * mi}},
			want:      "500m | - | 4000Mi (1800Mi) | 4000Mi | 0 | 0 | oom-killed",
		},
		"killed in a release that was rolled back": {
			container: container{Sizes: sizes(500, 0, 1000, 2000), KilledAt: []int64{200_000 * mi}},
			want:      "500m | - | 1000Mi | 2000Mi | 0 | 0 | oom-killed",
		},
		"Guaranteed, with the peak of a release that was rolled back": {
			container: container{Sizes: sizes(1000, 1000, 1500, 1500), KilledAt: []int64{1500 * mi}},
			with:      func(g *group) { g.usages[0].peak.Memory = 200_000 * mi },
			want:      "1000m (500m) | 1000m | 1500Mi -> 2160Mi | 1500Mi -> 2160Mi | 0 | +1.29 | oom-killed,under-sized,guaranteed",
		},
		"short history": {
			container: container{Sizes: sizes(2000, 0, 500, 0)}, with: func(g *group) { g.usages[0].short = true },
			want: "2000m (500m) | - | 500Mi -> 1000Mi | - | 0 | +0.98 | under-sized,short-history",
		},
		"under the floor": {
			container: container{Sizes: sizes(1000, 0, 64, 64)}, with: func(g *group) { g.usages = using(g.workload, 1, 20).usages },
			want: "1000m -> 25m | - | 64Mi | 64Mi | -1.95 | 0",
		},
		"LimitRange": {
			container: container{Sizes: sizes(2000, 4000, 500, 800)},
			with:      func(g *group) { g.workload.Allowed = present.Each[present.Range]{{Ratio: 4}, {Max: 900 * mi}} },
			want:      "2000m -> 1000m | 4000m | 500Mi -> 900Mi | 800Mi -> 900Mi | -2.00 | +0.78 | under-sized,limit-range",
		},
		"init": {container: container{Role: present.Init, Sizes: sizes(2000, 0, 4000, 0)}, want: "2000m (500m) | - | 4000Mi (1000Mi) | - | 0 | 0 | init"},
		"of an operator": {
			container: container{Sizes: sizes(2000, 0, 1000, 0)}, with: func(g *group) { g.workload.Patchable = false },
			want: "2000m -> 500m | - | 1000Mi | - | -3.00 | 0 | no-patch",
		},
		"pod-level": {
			with: func(g *group) { g.workload.Pod = sizes(2000, 0, 500, 800) },
			want: "- (500m) | - | - (1000Mi) | - | 0 | 0 | pod-level",
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := using(deployment("web", c.container), 500, 1000)
			if c.with != nil {
				c.with(g)
			}
			got := table(t, (&Planner{groups: []*group{g}}).Plan(Prices{}))
			if !strings.Contains(got, "\nshop/web/c0 | 2 | "+c.want+"\n") {
				t.Errorf("want %s in\n%s", c.want, got)
			}
		})
	}
}

func TestOrderAndTotals(t *testing.T) {
	gone := using(deployment("=gone", present.Container{}), 100, 300)
	gone.workload, gone.usages[0].present, gone.usages[0].name = nil, nil, "=gone"
	plan := (&Planner{groups: []*group{
		gone,
		using(deployment("fits", present.Container{Sizes: sizes(1000, 0, 1024, 0)}), 1000, 1024),
		using(deployment("small", present.Container{Sizes: sizes(500, 0, 1024, 0)}), 1000, 1024),
		using(deployment("large", present.Container{Sizes: sizes(4000, 0, 3072, 0)}), 1000, 1024),
		using(deployment("killed", present.Container{Sizes: sizes(1000, 0, 1024, 1280), KilledAt: []int64{1280 * mi}}), 1000, 1024),
	}}).Plan(Prices{Core: 0.1, GiB: 0.01})

	const want = `WORKLOAD | PODS | CPU REQUEST | CPU LIMIT | MEMORY REQUEST | MEMORY LIMIT | CORES | GIB | A MONTH | NOTES
shop/killed/c0 | 2 | 1000m | - | 1024Mi -> 1536Mi | 1280Mi -> 1536Mi | 0 | +1.00 | +7.30 | oom-killed,under-sized
shop/large/c0 | 2 | 4000m -> 1000m | - | 3072Mi -> 1024Mi | - | -6.00 | -4.00 | -467.20
shop/small/c0 | 2 | 500m -> 1000m | - | 1024Mi | - | +1.00 | 0 | +73.00 | under-sized
shop/fits/c0 | 2 | 1000m | - | 1024Mi | - | 0 | 0 | 0
=gone | - | - (100m) | - | - (300Mi) | - | - | - | - | not-found

Rows to change: 3 of 5. A request in brackets is what usage calls for, where the present one stays.

OVER ALL PODS | NOW | SAVED | ADDED | THEN
Cores | 13.00 | 6.00 | 1.00 | 8.00
GiB of memory | 12.00 | 4.00 | 1.00 | 9.00
Cost a month | 1036.60 | 467.20 | 80.30 | 649.70

NOTE | ROWS | MEANING
oom-killed | 1 | `
	if got := table(t, plan); !strings.HasPrefix(got, want) {
		t.Errorf("got\n%s", got)
	}

	var text strings.Builder
	if err := plan.WriteCSV(&text); err != nil {
		t.Fatal(err)
	}
	rows, err := csv.NewReader(strings.NewReader(text.String())).ReadAll()
	if err != nil || strings.Join(rows[2], ",") != "shop/large/c0,shop,Deployment,large,c0,2,7,4,,1,1,,-6,3072,,1024,1024,,-4096,-467.2," ||
		strings.Join(rows[5], ",") != "'=gone,,,,c0,,7,,,0.1,,,,,,300,,,,,not-found" {
		t.Errorf("got %v, and\n%s", err, &text)
	}
}

func TestANightlyJobCountsForTheTimeThatItRuns(t *testing.T) {
	var samples []sizing.Sample
	for night := range 4 {
		for minute := range 60 {
			samples = append(samples, sizing.Sample{At: time.Date(2024, 3, 1+night, 1, minute, 0, 0, time.UTC), CPU: 1000, Memory: mi, Pod: night})
		}
	}
	u := newUsage(history.Series{Samples: samples}, &present.Workload{Kind: "CronJob"}, new(present.Container))
	if math.Abs(24*u.pods-1) > 0.01 || u.short {
		t.Errorf("it has %v pods, and its history is short: %t", u.pods, u.short)
	}
}

func TestNoPatchLeavesItsDirectory(t *testing.T) {
	files, _, err := (&Planner{groups: []*group{using(deployment("x/../../y", present.Container{}), 500, 1000)}}).Plan(Prices{}).Patches()
	if err != nil || len(files) > 0 {
		t.Errorf("got %v, %v", files, err)
	}
}

// randomWorkload is one that the API server would accept.
func randomWorkload(t *rapid.T) *present.Workload {
	guaranteed := rapid.Bool().Draw(t, "guaranteed")
	size := func(least, unit int64) present.Size {
		s := present.Size{Request: least + unit*rapid.SampledFrom([]int64{0, 50, 1000, 3000}).Draw(t, "request")}
		if guaranteed {
			return present.Size{Request: s.Request + unit, Limit: s.Request + unit}
		}
		s.Limit = s.Request * rapid.Int64Range(0, 3).Draw(t, "ratio")
		return s
	}
	containers := make([]present.Container, rapid.IntRange(1, 3).Draw(t, "containers"))
	for i := range containers {
		c := &containers[i]
		if i+1 < len(containers) {
			c.Role = rapid.SampledFrom([]present.Role{present.Sidecar, present.Init}).Draw(t, "role")
		}
		for _, r := range present.Resources {
			c.Sizes[r], c.Autoscaled[r] = size(0, step[r]), rapid.IntRange(0, 4).Draw(t, "hpa") == 4
		}
		if rapid.Bool().Draw(t, "killed") {
			c.KilledAt = []int64{c.Sizes[present.Memory].Limit}
		}
	}
	w := deployment("web", containers...)
	for _, r := range present.Resources {
		if least := (sizer{group: &group{workload: w}}).aggregate(r, nil); rapid.IntRange(0, 2).Draw(t, "pod-level") == 2 {
			w.Pod[r] = size(max(least.Request, least.Limit), step[r])
		}
	}
	return w
}

func TestAnyAdviceIsValidAndFinal(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := randomWorkload(t)
		cpu, memory := rapid.Int64Range(1, 5000).Draw(t, "cpu"), rapid.Int64Range(1, 5000).Draw(t, "memory")
		before := newSizer(using(w, cpu, memory))
		for _, row := range before.rows() {
			to := &w.Pod
			if row.container != "" {
				to = &w.Container(row.container).Sizes
			}
			for r, c := range row.changes {
				if c.changed() {
					to[r] = c.then
				}
				if c.then.Limit > 0 && c.then.Request > c.then.Limit || c.then.Limit < c.now.Limit && !slices.Contains(row.notes, guaranteed) {
					t.Fatalf("%s goes from %v to %v", row.name, c.now, c.then)
				}
			}
		}
		after := newSizer(using(w, cpu, memory))
		for _, r := range present.Resources {
			if all, pod := after.aggregate(r, nil), w.Pod[r]; pod.Request > 0 && all.Request > pod.Request || pod.Limit > 0 && max(all.Request, all.Limit) > pod.Limit {
				t.Fatalf("the containers have %v, and the pod %v", all, pod)
			}
		}
		if before.guaranteed && !after.guaranteed {
			t.Fatal("the pod is no longer Guaranteed")
		}
		for _, row := range after.rows() {
			if row.changed() {
				t.Fatalf("a second run changes %s again: %v", row.name, row.changes)
			}
		}
	})
}
