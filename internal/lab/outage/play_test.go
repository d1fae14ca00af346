package outage

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"
)

// A toy is a cluster that marks each silent node after G, and does nothing else.
type toy struct {
	now         time.Time
	silentSince map[int]time.Time
	off         map[int]bool
	workers     int
}

func (c *toy) Do(_ context.Context, action Step) error {
	for _, node := range action.Nodes {
		switch action.Verb {
		case Cut, Kill:
			c.silentSince[node], c.off[node] = c.now, action.Verb == Kill
		case Heal:
			delete(c.silentSince, node)
		default:
			return errors.ErrUnsupported
		}
	}
	return nil
}

func (c *toy) Now() time.Time { return c.now }

func (c *toy) Advance(_ context.Context, limit time.Duration) error {
	c.now = c.now.Add(min(limit, time.Second))
	return nil
}

func (c *toy) Observe(context.Context) (o Observation, _ error) {
	for node := range c.workers {
		since, silent := c.silentSince[node]
		marked := silent && c.now.Sub(since) >= ShortTimings().Grace
		o.Nodes = append(o.Nodes, Node{Marked: marked})
		o.Pods = append(o.Pods, Pod{ID: strconv.Itoa(node), Node: node, Endpoint: !marked, Serves: !c.off[node]})
	}
	return o, nil
}

func playOnToy(t *testing.T, setup Setup, steps string) (Result, error) {
	t.Helper()
	scenario, err := Parse("toy", "setups stock manager\nnodes 4\n"+steps)
	if err != nil {
		t.Fatal(err)
	}
	cluster := &toy{now: time.Unix(0, 0), silentSince: map[int]time.Time{}, off: map[int]bool{}, workers: scenario.Workers}
	return Play(t.Context(), cluster, scenario, setup, ShortTimings())
}

func texts(failures []Failure) (texts []string) {
	for _, f := range failures {
		texts = append(texts, f.String())
	}
	return texts
}

func TestChecks(t *testing.T) {
	for name, c := range map[string]struct {
		steps string
		wrong []string
	}{
		"within passes at its deadline": {steps: "kill 0\nexpect dead = 1\nwithin G dead = 0"},
		"within counts from the last action": {
			"kill 0\nwait R\nwithin G-1s dead = 0",
			[]string{`line 5, at 15s: dead = 1, against "within G-1s dead = 0"`},
		},
		"within stops the clock": {
			"cut 0\nwithin P marked = 1\nexpect lost <= 0",
			[]string{`line 5, at 16s: lost = 1, against "expect lost <= 0"`},
		},
		"waits add up, and until does not": {
			"cut 0\nwait R\nwait R\nuntil R\nuntil 3R\nexpect marked >= 1",
			[]string{`line 8, at 12s: marked = 0, against "expect marked >= 1"`},
		},
		"always fails once, and play goes on": {
			"always lost = 0\ncut 0-1\nwait P\nexpect working = 4",
			[]string{`line 3, at 16s: lost = 2, against "always lost = 0"`, `line 6, at 32s: working = 2, against "expect working = 4"`},
		},
		"lift ends always":          {steps: "always lost = 0\ncut 0\nwait R\nlift\nwait P"},
		"a dead pod is not lost":    {steps: "always lost = 0\nkill 0\nwait P"},
		"nodes limit a count":       {steps: "always marked 1-3 = 0\nalways lost 1-3 = 0\ncut 0\nwait P"},
		"one comparison is enough":  {steps: "always marked = 0 or lost = 1\ncut 0\nwait P"},
		"the first pods are old":    {steps: "always new = 0\ncut 0\nwait P\nheal 0"},
		"stock's steps are skipped": {steps: "stock: cut all\nwait P\nexpect working = 4"},
	} {
		t.Run(name, func(t *testing.T) {
			result, err := playOnToy(t, Manager, c.steps)
			if got := texts(result.Wrong); err != nil || !slices.Equal(got, c.wrong) {
				t.Errorf("got %q, %v; want %q", got, err, c.wrong)
			}
		})
	}
}

func TestChecksOfStockAloneDoNotMakeItWrong(t *testing.T) {
	result, err := playOnToy(t, Stock, "stock: expect dead = 1\nstock manager: expect dead = 2")
	if err != nil || len(result.Unexpected) != 1 || result.Unexpected[0].Step.Line != 3 || len(result.Wrong) != 1 {
		t.Errorf("got %+v, %v", result, err)
	}
}

func TestMeasure(t *testing.T) {
	result, err := playOnToy(t, Manager, "cut 0-1\nkill 2\nwait P\nheal 0-1\nkill 3\nmeasure\nkill all\nwait P")
	if want := (Endpoints{Working: 2, Dead: 1, Fewest: 1, DeadFor: 16 * time.Second}); err != nil || result.Endpoints != want {
		t.Errorf("got %+v, %v; want %+v", result.Endpoints, err, want)
	}
}

func TestAnActionThatFailsEndsThePlay(t *testing.T) {
	_, err := playOnToy(t, Manager, "reboot 0")
	if !errors.Is(err, errors.ErrUnsupported) || err.Error() != "toy:3: reboot 0: unsupported operation" {
		t.Errorf("got %v", err)
	}
}
