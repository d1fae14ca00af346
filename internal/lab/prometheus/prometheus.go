// Package prometheus gives tests a real Prometheus that has a past.
package prometheus

import (
	"context"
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

// Start returns the URL of a Prometheus that has cAdvisor's CPU and memory series
// for the containers. It runs until the test ends.
func Start(t testing.TB, containers ...Container) string {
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
	labtest.Must(t, write(ctx, url, containers))
	return url
}
