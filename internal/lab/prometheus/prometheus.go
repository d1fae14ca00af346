// Package prometheus gives tests a real Prometheus that has a past.
package prometheus

import (
	"context"
	"maps"
	"path/filepath"
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

// A Container is one run of a container, as one scrape job saw it.
type Container struct {
	Namespace, Pod, Name string
	// Labels are added to those three. They tell two runs, or two jobs, apart.
	Labels map[string]string
	// It is scraped at From, and then each Every up to and including To.
	From, To time.Time
	Every    time.Duration
	// Usage returns the cores in use since the last scrape, and the bytes in use now.
	Usage func(at time.Time) (cores float64, bytes int64)
}

// Steady is a Usage that never changes.
func Steady(cores float64, bytes int64) func(time.Time) (float64, int64) {
	return func(time.Time) (float64, int64) { return cores, bytes }
}

// A Series is any metric's, with its name in the label __name__.
type Series struct {
	Labels map[string]string
	// Points are in order of time. There is at least one.
	Points []Point
}

// A Point is one scrape.
type Point struct {
	At    time.Time
	Value float64
}

// Usage returns cAdvisor's CPU and memory series for the containers.
func Usage(containers ...Container) []Series {
	var all []Series
	for _, c := range containers {
		cpu, memory := c.series("container_cpu_usage_seconds_total"), c.series("container_memory_working_set_bytes")
		var seconds float64
		for at := c.From; !at.After(c.To); at = at.Add(c.Every) {
			cores, used := c.Usage(at)
			seconds += cores * c.Every.Seconds()
			cpu.Points, memory.Points = append(cpu.Points, Point{at, seconds}), append(memory.Points, Point{at, float64(used)})
		}
		all = append(all, cpu, memory)
	}
	return all
}

func (c Container) series(metric string) Series {
	labels := map[string]string{"__name__": metric, "namespace": c.Namespace, "pod": c.Pod, "container": c.Name}
	maps.Copy(labels, c.Labels)
	return Series{Labels: labels}
}

// Start is StartWith the usage of some containers.
func Start(t testing.TB, containers ...Container) string {
	t.Helper()
	return StartWith(t, Usage(containers...))
}

// StartWith returns the URL of a Prometheus that has the series. It runs until the test ends.
func StartWith(t testing.TB, series []Series) string {
	t.Helper()
	if testing.Short() {
		t.Skip("needs Prometheus, which -short does not start")
	}
	server := labtest.Program(t, "prometheus")

	l, err := lab.New("", t.TempDir()) // It starts none of the lab's own components.
	labtest.Must(t, err)
	t.Cleanup(l.Close)
	config, err := l.WriteFile("prometheus.yaml", nil)
	labtest.Must(t, err)
	addr, err := l.FreeAddr()
	labtest.Must(t, err)

	process, err := l.Start("prometheus", server, "--config.file="+config, "--storage.tsdb.path="+filepath.Join(l.Dir(), "data"),
		"--storage.tsdb.retention.time=100y", "--web.enable-remote-write-receiver", "--web.listen-address="+addr.String())
	labtest.Must(t, err)

	url := "http://" + addr.String()
	ctx, cancel := context.WithTimeout(t.Context(), labtest.Patience)
	defer cancel()
	labtest.Must(t, process.Await(ctx, "Prometheus to be ready", func(ctx context.Context) error {
		_, err := lab.Get(ctx, url+"/-/ready")
		return err
	}))
	labtest.Must(t, write(ctx, url, series))
	return url
}
