package dependent

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
)

func TestRunLimiter(t *testing.T) {
	const within = 10 * time.Second
	for name, c := range map[string]struct {
		// stops are pairs of seconds: when each was asked for, and when it was done.
		stops [][2]time.Duration
		age   time.Duration
		want  []string
	}{
		"nothing seen":             {want: []string{"run 0"}},
		"two of four were in time": {stops: [][2]time.Duration{{0, 4}, {1, 10}, {1, 15}, {1, 20}}, want: []string{"run 0", "run 1"}},
		"quick, but never at once": {stops: [][2]time.Duration{{0, 1}, {20, 21}, {40, 41}}, want: []string{"run 0"}},
		"too slow":                 {stops: [][2]time.Duration{{0, 11}}, want: []string{"refused", "refused", "refused"}},
		"too slow, long ago":       {stops: [][2]time.Duration{{0, 11}}, age: slowStopLife, want: []string{"run 0"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var l runLimiter
				for _, s := range c.stops {
					l.observe(stop{time.Now().Add(s[0] * time.Second), time.Now().Add(s[1] * time.Second)})
				}
				time.Sleep(time.Minute + c.age)
				var log kubetest.Log
				for i := range 3 {
					go func() {
						if l.acquire(t.Context(), within) == nil {
							log.Add(fmt.Sprint("run ", i))
						} else if t.Context().Err() == nil {
							log.Add("refused")
						}
					}()
					synctest.Wait()
				}
				log.Expect(t, time.Minute, c.want...)
				if len(c.want) < 3 {
					l.release()
					log.Expect(t, time.Minute, fmt.Sprint("run ", len(c.want)))
				}
			})
		})
	}
}
