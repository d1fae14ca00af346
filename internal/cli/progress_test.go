package cli

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestALongStageShowsProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		p := newProgress(&out)
		p.show("Workload %d", 1)
		time.Sleep(time.Minute)
		p.detail("query 9")
		if want := "Workload 1: query 9\n"; out.String() != want {
			t.Errorf("got %q, want %q", &out, want)
		}
	})
}

func TestOnlyALongRunShowsProgress(t *testing.T) {
	for terminal, want := range map[bool]string{
		false: "1\n6\nWarning: done\n",
		true:  "1\r\x1b[K2\r\x1b[K3\r\x1b[K4\r\x1b[K5\r\x1b[K6\r\x1b[KWarning: done\n",
	} {
		synctest.Test(t, func(t *testing.T) {
			var out strings.Builder
			p := newProgress(&out)
			p.terminal = terminal
			for second := range 7 {
				p.show("%d", second)
				time.Sleep(time.Second)
			}
			p.warn("done")
			if out.String() != want {
				t.Errorf("got %q, want %q", &out, want)
			}
		})
	}
}
