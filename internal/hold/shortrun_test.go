package hold_test

import (
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

func TestNextShortRun(t *testing.T) {
	const none = 0
	since := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	total := hold.Verdict{Phase: hold.Total}
	for name, c := range map[string]struct {
		verdict       hold.Verdict
		timeout, want time.Duration
		last          time.Time
	}{
		"first":                   {verdict: total, timeout: time.Minute, want: time.Minute},
		"second":                  {verdict: total, timeout: time.Minute, last: since.Add(70 * time.Second), want: 130 * time.Second},
		"after an earlier hold's": {verdict: total, timeout: time.Minute, last: since.Add(-time.Hour), want: time.Minute},
		"never giving way":        {verdict: total, want: 5 * time.Minute},
		"timeout under the grace": {verdict: total, timeout: time.Second, want: 40 * time.Second},
		"blind":                   {verdict: hold.Verdict{Phase: hold.Recovering, Blind: true}, timeout: time.Minute, want: time.Minute},
		"steady":                  {verdict: hold.Verdict{Phase: hold.Steady}, want: none},
		"recovering":              {verdict: hold.Verdict{Phase: hold.Recovering}, want: none},
		"planned":                 {verdict: hold.Verdict{Phase: hold.Total, Planned: true}, want: none},
		"released":                {verdict: hold.Verdict{Phase: hold.Total, Released: true}, want: none},
		"giving way":              {verdict: hold.Verdict{Phase: hold.Total, GivesWay: true}, want: none},
	} {
		c.verdict.Since = since
		var want time.Time
		if c.want != none {
			want = since.Add(c.want)
		}
		if got := hold.NextShortRun(c.verdict, hold.Config{Grace: 40 * time.Second, PartialTimeout: c.timeout}, c.last); !got.Equal(want) {
			t.Errorf("%s: due at %v, want %v", name, got, want)
		}
	}
}
