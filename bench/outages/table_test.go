package main

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/lab/outage"
)

func TestOnlyHoldfastsWrongResultsMissATarget(t *testing.T) {
	opts, err := parseOptions([]string{"--setups=stock,manager,prober", "cut-half", "die-zone", "token-*"})
	if err != nil {
		t.Fatal(err)
	}
	runs := opts.runs()
	byName := map[string]*run{}
	for _, r := range runs {
		byName[r.String()] = r
	}
	wrong := outage.Result{
		Endpoints: outage.Endpoints{Working: 5, Fewest: 2, Dead: 1, DeadFor: 17 * time.Second},
		Wrong:     []outage.Failure{{At: 3 * time.Second, Message: "why"}},
	}

	byName["cut-half under stock"].result = wrong
	const row = "| Half of the nodes are cut off | 10 | 5 working (2 at worst), 1 dead after 17s: **WRONG**, first at 3s with why | 0 working, 0 dead: right |  |"
	if got := table(opts, runs); got.Missed() || !strings.Contains(got.Markdown(), row) {
		t.Errorf("with stock wrong:\n%s", got.Markdown())
	}

	byName["token-expires under prober"].result = wrong
	if got := table(opts, runs); !got.Missed() || failures(runs) != nil {
		t.Errorf("with the prober wrong: %v\n%s", failures(runs), got.Markdown())
	}

	byName["die-zone under manager"].err = errors.New("no cluster")
	const want = "Of 2 outages, stock Kubernetes gets 1 right, and holdfast's controller manager 1. The prober gets 1 of its 2 right."
	if got := summary(runs); got != want || failures(runs) == nil {
		t.Errorf("with a failed run: %v\n%s", failures(runs), got)
	}
}

func TestTheSentinelsLimitsAreMarked(t *testing.T) {
	opts, err := parseOptions([]string{"--setups=manager,sentinel", "cut-half", "die-in-hold"})
	if err != nil {
		t.Fatal(err)
	}
	runs := opts.runs()
	const row = "| A node dies during a hold | 4 | 0 working, 0 dead: right | 0 working, 0 dead: right (**limit**: no node is connected) |"
	if got := table(opts, runs).Markdown(); !strings.Contains(got, row) || strings.Count(got, "**limit**") != 1 {
		t.Errorf("the table:\n%s", got)
	}
	if got, want := summary(runs), "The sentinel gets 2 of its 2 right. Its limits touch 1 of them."; !strings.HasSuffix(got, want) {
		t.Errorf("the summary: %s", got)
	}
}
