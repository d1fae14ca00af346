package cli

import (
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

func TestTheDefaultHistoryCoversAWeeklyJobWhileItRuns(t *testing.T) {
	const week, step = 7 * 24 * time.Hour, 5 * time.Minute
	for end := 3 * week; end < 3*week+4*time.Hour; end += 3 * step {
		var model sizing.Model
		for at := end - defaultHistory; at < end; at += step {
			cpu := int64(200)
			if at%week < 2*time.Hour+step {
				cpu = 3000
			}
			model.Add(sizing.Sample{At: time.Unix(0, 0).Add(at), CPU: cpu})
		}
		if got, _ := model.Recommend(); got.Target.CPU < 3000 {
			t.Errorf("%v after its start, the target is %dm", end%week, got.Target.CPU)
		}
	}
}
