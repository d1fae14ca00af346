package demo

import (
	"strings"
	"testing"
)

func TestFailoverVerdict(t *testing.T) {
	for want, r := range map[string]failoverResult{
		"":                            {fewestReady: 10, renewed: 10, answeredAfter: 500, failed: 2},
		"1 of 10 nodes were marked":   {fewestReady: 9, renewed: 10, answeredAfter: 500},
		"only 8 of 10 kubelets renew": {fewestReady: 10, renewed: 8, answeredAfter: 500},
		"no request was answered":     {fewestReady: 10, renewed: 10, answered: 500},
	} {
		var out strings.Builder
		err := r.conclude(&out)
		if passed := strings.Contains(out.String(), "No node was marked"); passed != (want == "") || passed != (err == nil) {
			t.Errorf("%+v: returned %v, and printed:\n%s", r, err, &out)
		} else if err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %q, want %q", r, err, want)
		}
	}
}
