package demo

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestVerdict(t *testing.T) {
	lost := func(failed int64) record { return record{last: reading{sent: 100, failed: failed}} }
	failedOver := func(after time.Duration) record { return record{last: reading{sent: 100}, failover: after} }
	for name, tc := range map[string]struct {
		comparison
		wantErr string
	}{
		"only the unprotected lost requests":  {comparison{lost(0), lost(30), nil, 0}, "<nil>"},
		"the protected lost one":              {comparison{lost(1), lost(30), nil, 0}, "the protected cluster lost 1 of 100"},
		"neither lost any":                    {comparison{lost(0), lost(0), nil, 0}, "proves nothing"},
		"the protected was not tried":         {comparison{record{}, lost(30), nil, 0}, "was sent no request"},
		"a dependent is still down":           {comparison{lost(0), lost(30), []string{"cluster-autoscaler"}, 0}, "cluster-autoscaler"},
		"a dead node's endpoint went in time": {comparison{failedOver(5 * time.Second), lost(30), nil, 5 * time.Second}, "<nil>"},
		"it went late":                        {comparison{failedOver(5001 * time.Millisecond), lost(30), nil, 5 * time.Second}, "for 5.001s, which is over 5s"},
		"it never went":                       {comparison{lost(0), lost(30), nil, 5 * time.Second}, "kept the dead node's endpoint"},
	} {
		if err := tc.verdict(); !strings.Contains(fmt.Sprint(err), tc.wantErr) {
			t.Errorf("%s: verdict = %v, want %s", name, err, tc.wantErr)
		}
	}
}

func TestComparisonShowsTheWorstReadings(t *testing.T) {
	var c comparison
	c.protected.add(reading{readyNodes: 10, endpoints: 10, sent: 90})
	for _, r := range []reading{
		{readyNodes: 10, endpoints: 10},
		{sinceCut: 33 * time.Second, readyNodes: 6, endpoints: 10},
		{sinceCut: 40 * time.Second, readyNodes: 1, endpoints: 0, sent: 50, failed: 5},
		{sinceCut: 70 * time.Second, readyNodes: 10, endpoints: 9, sent: 80, failed: 20},
	} {
		c.unprotected.add(r)
	}
	if c.unprotected.whole() {
		t.Error("a cluster that lacks an endpoint counts as whole")
	}

	var out strings.Builder
	if err := c.conclude(&out); err != nil {
		t.Fatal(err)
	}
	got := strings.Join(strings.Fields(out.String()), " ")
	for _, want := range []string{
		"after the cut never 33s",
		"Fewest Ready nodes 10 of 10 1 of 10",
		"Fewest ready endpoints 10 of 10 0 of 10",
		"Failed requests 0 of 90 20 of 80",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("the comparison lacks %q:\n%s", want, &out)
		}
	}
}

func TestPlainViewPrintsOnlyNews(t *testing.T) {
	var out strings.Builder
	v, healthy := newView(&out), record{last: reading{readyNodes: 10, endpoints: 10}}
	v.show(healthy, healthy)
	v.printedAt = time.Now().Add(time.Hour) // However slow the machine, no repeat is due.
	v.show(healthy, healthy)
	v.show(healthy, record{last: reading{readyNodes: 9, endpoints: 10}})
	v.close()
	if got := out.String(); strings.Count(got, "\n") != 2 || strings.Contains(got, "\x1b") {
		t.Errorf("want two plain lines, got %q", got)
	}
}

func TestLiveViewKeepsItsTableBelowTheLines(t *testing.T) {
	var out strings.Builder
	v := &view{out: &out, live: true, start: time.Now()}
	v.show(record{last: reading{readyNodes: 10}}, record{last: reading{readyNodes: 3}})
	drawn := out.String()
	out.Reset()
	v.say("news")
	erase := fmt.Sprintf("\x1b[%dF\x1b[J", strings.Count(drawn, "\n"))
	if got := out.String(); !strings.HasPrefix(got, erase) || !strings.HasSuffix(got, "news\n"+drawn) {
		t.Errorf("after %q came %q", drawn, got)
	}
}
