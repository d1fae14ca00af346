package main

import (
	"slices"
	"testing"
	"time"
)

func TestFailoverTargets(t *testing.T) {
	cuts := func(slow int) []powerCut {
		return append(slices.Repeat([]powerCut{{endpoint: 5 * time.Second}}, 100-slow), slices.Repeat([]powerCut{{endpoint: 6 * time.Second}}, slow)...)
	}
	for name, tc := range map[string]struct {
		failoverFigures
		missed bool
	}{
		"one of 100 is slow":    {failoverFigures{sentinel: cuts(1), stock: cuts(100)}, false},
		"two are":               {failoverFigures{sentinel: cuts(2)}, true},
		"a removal in a reboot": {failoverFigures{sentinel: cuts(0), removedInCuts: 1}, true},
		"a removal under loss":  {failoverFigures{sentinel: cuts(0), removedInLoss: 1}, true},
	} {
		if r := tc.report(options{}); r.Missed() != tc.missed {
			t.Errorf("%s: missed is %t:\n%s", name, r.Missed(), r.Markdown())
		}
	}
}

func TestRestTargets(t *testing.T) {
	within := restFigures{agent: cost{30 << 20, 5}, bytesPerMinute: 1000}
	for name, tc := range map[string]struct {
		large  restFigures
		missed bool
	}{
		"the same":     {within, false},
		"more memory":  {restFigures{agent: cost{31 << 20, 5}, bytesPerMinute: 1000}, true},
		"more CPU":     {restFigures{agent: cost{30 << 20, 5.1}, bytesPerMinute: 1000}, true},
		"more traffic": {restFigures{agent: within.agent, bytesPerMinute: 1200}, true},
	} {
		if r := restReport(within, within, tc.large, options{}); r.Missed() != tc.missed {
			t.Errorf("%s: missed is %t:\n%s", name, r.Missed(), r.Markdown())
		}
	}
}
