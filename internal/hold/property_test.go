package hold_test

import (
	"flag"
	"math"
	"os"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

func TestMain(m *testing.M) {
	// The same cases on every run, unless -rapid.seed asks for others.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func drawDuration(t *rapid.T, label string, lo, hi time.Duration) time.Duration {
	return time.Duration(rapid.Int64Range(lo.Milliseconds(), hi.Milliseconds()).Draw(t, label)) * time.Millisecond
}

// drawWorld returns a healthy cluster that its monitor has been watching, and
// the number of late nodes that make a meltdown in it.
func drawWorld(t *rapid.T) (*world, int) {
	period := drawDuration(t, "period", 10*time.Second, 20*time.Second)
	percent := rapid.IntRange(10, 100).Draw(t, "percent")
	w := newWorld(rapid.Uint64().Draw(t, "seed"), hold.Config{
		Grace:           drawDuration(t, "grace", 4*period, 8*period),
		FailureFraction: float64(percent) / 100,
	}, period)
	w.serverSkew = drawDuration(t, "serverSkew", -time.Hour, time.Hour)
	w.latency = drawDuration(t, "latency", 0, 500*time.Millisecond)

	nodes := rapid.IntRange(2, 40).Draw(t, "nodes")
	for range nodes {
		w.register(drawDuration(t, "phase", 0, period)).skew = drawDuration(t, "skew", -time.Hour, time.Hour)
	}
	w.run(drawDuration(t, "calm", 2*time.Second, 2*time.Minute))
	return w, max(2, int(math.Ceil(float64(percent*nodes)/100)))
}

func TestHoldsInTime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, quorum := drawWorld(t)
		for _, k := range w.kubelets[:rapid.IntRange(quorum, len(w.kubelets)).Draw(t, "cut")] {
			k.cut = true
		}
		if rapid.Bool().Draw(t, "restart") {
			w.run(drawDuration(t, "restartAfter", 0, w.period))
			w.restart()
		}
		w.run(w.cfg.Grace)

		deadline := w.firstMark().Add(-w.cfg.Grace / 4)
		switch {
		case !w.everHeld:
			t.Fatal("no hold")
		case w.heldAt.After(deadline):
			t.Fatalf("held %v after the deadline", w.heldAt.Sub(deadline))
		}

		for _, k := range w.kubelets {
			k.cut = false
		}
		w.run(w.period)
		if !w.verdict.Phase.Held() {
			t.Fatal("released before a whole period of evidence")
		}
		w.run(2 * w.period)
		if w.verdict.Phase != hold.Steady {
			t.Fatalf("still %v after the outage", w.verdict.Phase)
		}
	})
}

func TestNeverHoldsWithoutCause(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, quorum := drawWorld(t)
		for range rapid.IntRange(1, 8).Draw(t, "events") {
			long := drawDuration(t, "long", 0, 3*w.cfg.Grace)
			switch rapid.SampledFrom([]string{"minority", "outage", "denied", "roll", "clocks", "restart"}).Draw(t, "event") {
			case "minority":
				cut := w.kubelets[:rapid.IntRange(0, quorum-1).Draw(t, "cut")]
				for _, k := range cut {
					k.cut = true
				}
				w.run(long)
				for _, k := range cut {
					k.cut = false
				}
			case "outage":
				w.down = true
				w.run(long)
				w.down = false
			case "denied":
				w.denied = [hold.Requests]bool{true, true, true}
				w.run(long)
				w.denied = [hold.Requests]bool{}
			case "roll":
				w.register(0)
				w.kubelets[0].cut = true
				w.run(long)
				w.kubelets = w.kubelets[1:]
			case "clocks":
				w.serverSkew = drawDuration(t, "serverSkew", -time.Hour, time.Hour)
				for _, k := range w.kubelets {
					k.skew = drawDuration(t, "skew", -time.Hour, time.Hour)
				}
			case "restart":
				w.restart()
			}
			w.run(drawDuration(t, "pause", 2*w.period, 4*w.period))
			if w.everHeld {
				t.Fatalf("held %v ago", w.now.Sub(w.heldAt))
			}
		}
		if v := w.verdict; v.Phase != hold.Steady || v.Blind {
			t.Fatalf("ended %v, blind %v", v.Phase, v.Blind)
		}
	})
}

// The nodes are out of step. At the shortest grace, a few nodes, or nodes in step, cannot be
// told from a cut before its deadline.
func TestNeverHoldsSlowKubelets(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		period := rapid.SampledFrom([]time.Duration{4 * time.Second, 10 * time.Second}).Draw(t, "period")
		w := newWorld(rapid.Uint64().Draw(t, "seed"), hold.Config{Grace: drawDuration(t, "grace", 4*period, 8*period), FailureFraction: 0.6}, period)
		w.serverSkew = drawDuration(t, "serverSkew", -time.Hour, time.Hour)
		nodes := time.Duration(rapid.IntRange(8, 30).Draw(t, "nodes"))
		for i := range nodes { // each somewhere in its own part of the interval
			k := w.register((3*period*i + time.Duration(w.rand.Int64N(int64(3*period)))) / nodes)
			k.period, k.nextTry = 3*period, k.renewedAt.Add(3*period)
		}
		w.run(20 * period)
		if w.everHeld {
			t.Fatalf("held after %v", 20*period-w.now.Sub(w.heldAt))
		}
	})
}

// Whatever share dies, the survivors get the traffic in the end, and none is marked.
func TestDeadNodesAreMarked(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, _ := drawWorld(t)
		w.cfg.PartialTimeout = drawDuration(t, "timeout", 2*w.cfg.Grace, 3*w.cfg.Grace)
		w.monitor.Configure(w.cfg)
		dead := rapid.IntRange(1, len(w.kubelets)-1).Draw(t, "dead")
		for _, k := range w.kubelets[:dead] {
			k.cut = true
		}
		timeout := w.cfg.PartialTimeout
		if 5*(len(w.kubelets)-dead) < len(w.kubelets) {
			timeout *= 3
		}
		w.run(timeout + 2*w.cfg.Grace)
		for _, k := range w.kubelets {
			if marked := !k.markedAt.IsZero(); marked != k.cut {
				t.Fatalf("%s: dead %v, marked %v", k.name, k.cut, marked)
			}
		}
	})
}
