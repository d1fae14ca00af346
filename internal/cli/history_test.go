package cli_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/holdfast-k8s/holdfast/internal/lab/prometheus"
)

// The scripts get three days of the same usage, as a file or in a Prometheus.
var (
	usageFrom = time.Date(2024, 3, 1, 0, 0, 0, 0, time.UTC)
	usageTo   = usageFrom.Add(72 * time.Hour)
)

const usageStep = 5 * time.Minute

// usageAt has a burst in one hour of twenty, which the 90th percentile misses.
func usageAt(at time.Time) (cores float64, bytes int64) {
	if at.Sub(usageFrom)/time.Hour%20 == 19 {
		return 2, 1 << 30
	}
	return 0.5, 1 << 30
}

func writeUsage(env *testscript.Env) error {
	rows := []byte("timestamp,workload,cpu_cores,memory_bytes\n")
	for at := usageFrom.Add(usageStep); !at.After(usageTo); at = at.Add(usageStep) {
		cores, bytes := usageAt(at)
		rows = fmt.Appendf(rows, "%d,shop/web/app,%.3f,%d\n", at.Unix(), cores, bytes)
	}
	return os.WriteFile(filepath.Join(env.WorkDir, "usage.csv"), rows, 0o600)
}

func TestHistoryFromFiles(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Files:               []string{"testdata/history/recommend.txtar", "testdata/history/backtest.txtar"},
		RequireExplicitExec: true,
		Setup:               writeUsage,
	})
}

func TestHistoryFromPrometheus(t *testing.T) {
	// Scrapes are a second before the file's rows, and so inside a step.
	scraped := func(namespace, pod, name string, from, to time.Time, usage func(time.Time) (float64, int64)) prometheus.Container {
		return prometheus.Container{
			Namespace: namespace, Pod: pod, Name: name, From: from.Add(-time.Second), To: to, Every: time.Minute,
			Usage: func(at time.Time) (float64, int64) { return usage(at.Add(time.Second)) },
		}
	}
	rollout := usageFrom.Add(30 * time.Hour)
	usage := prometheus.Usage(
		scraped("shop", "web-7d9f8b6c5d-x2k4p", "app", usageFrom.Add(time.Minute), rollout, usageAt),
		scraped("shop", "web-55bb66cc77-zzzzz", "app", rollout.Add(time.Minute), usageTo, usageAt),
		scraped("other", "db-0", "db", usageFrom, rollout, prometheus.Steady(0, 0)),
	)
	url := prometheus.StartWith(t, append(usage,
		prometheus.State(t, "shop", usageTo, "kube_pod_container_resource_requests pod=web-55bb66cc77-zzzzz container=app resource=cpu 8")...))
	testscript.Run(t, testscript.Params{
		Files:               []string{"testdata/history/prometheus.txtar"},
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("URL", url)
			return writeUsage(env)
		},
	})
}
