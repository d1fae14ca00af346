package outage

import (
	"reflect"
	"strings"
	"testing"
	"time"
)

func scenarios(t testing.TB) []Scenario {
	t.Helper()
	all, err := Scenarios()
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func TestEachScenarioChecksAndMeasuresEachSetup(t *testing.T) {
	for _, s := range scenarios(t) {
		for _, setup := range s.Setups {
			if s.Title == "" || !s.Uses(setup, Within, Expect, Always) || !s.Uses(setup, Measure) {
				t.Errorf("%s lacks a title, or a check or a measure step for %s", s.Name, setup)
			}
		}
	}
}

func TestParseErrors(t *testing.T) {
	const header = "setups stock manager\nnodes 4\nzones 2\n"
	for text, want := range map[string]string{
		"nodes 4":                          `x: a line such as "setups stock manager" must come`,
		"setups stock\ncut all":            `x:2: a line such as "nodes 10" must come`,
		"setups stok":                      `x:1: "stok" is not holdfast, or one of the setups`,
		header + "cutt all":                `x:4: there is no step "cutt"`,
		header + "cut":                     "x:4: cut takes 1 operands [NODES], not 0",
		header + "cut 2-4":                 "x:4: there is no node 4: the last is 3",
		header + "cut zone-c":              `x:4: no worker is in zone "c"`,
		header + "wait 2X":                 `x:4: "2X" is not a time`,
		header + "wait G+G":                `x:4: "G+G" has G twice`,
		header + "prober: cut all":         `x:4: "prober" is not holdfast, or one of the setups [stock manager]`,
		header + "expect alive = 1":        `x:4: there is no quantity "alive"`,
		header + "expect dead < 1":         `x:4: "<" is not =, <= or >=`,
		header + "expect holding 0 = 1":    "x:4: holding is counted for the whole cluster",
		header + "expect dead = 0 or dead": `x:4: "dead" is not a comparison`,
		header + "writers 1-4":             "x:4: there is no node 4",
		header + "writers 3\nnodes 2":      "x: writers names a node that there is not",
		header + "cut all\nnodes 5":        "x:5: nodes must come before the first step",
	} {
		if _, err := Parse("x", text); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestSpans(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"P+2G":      64 * time.Second,
		"1.5R":      6 * time.Second,
		"G-M-500ms": 13500 * time.Millisecond,
		"-1h0m0s":   -time.Hour,
		"0s":        0,
	} {
		span, err := parseSpan(text)
		if got := span.At(ShortTimings()); err != nil || got != want || span.String() != text {
			t.Errorf("%s is %s, prints as %s and has the error %v; want %s", text, got, span, err, want)
		}
	}
}

// Whatever can be parsed is printed as text that means the same.
func FuzzParse(f *testing.F) {
	for _, s := range scenarios(f) {
		f.Add(s.String())
	}
	f.Add("setups holdfast\nnodes 3\njoin 1\nskew 0,2-3 -G+1.5s # comment\nprober:restart-prober")
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := Parse("x", text)
		if err != nil {
			return
		}
		again, err := Parse("x", parsed.String())
		if err != nil {
			t.Fatalf("%v in:\n%s", err, parsed)
		}
		for _, s := range []Scenario{parsed, again} {
			for i := range s.Steps {
				s.Steps[i].Line = 0
			}
		}
		if !reflect.DeepEqual(parsed, again) {
			t.Errorf("parsed %#v\nand from its text %#v", parsed, again)
		}
	})
}
