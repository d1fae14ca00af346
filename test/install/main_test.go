package install

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
	"github.com/holdfast-k8s/holdfast/internal/lab/host"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

func TestMain(m *testing.M) { labtest.MainInNamespace(m) }

const (
	checkout = "../.."
	chartDir = checkout + "/deploy/chart"

	// Faster than Kubernetes' defaults, with slack for a busy machine.
	renewal = 3 * time.Second
	grace   = 20 * time.Second

	tenant = "blue" // and its namespace
)

// output returns what a command prints, or an error with its complaint.
func output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", cmd, err, out, &stderr)
	}
	return string(out), err
}

func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = dir
	out, err := output(cmd)
	labtest.Must(t, err)
	return out
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	labtest.Must(t, err)
	return data
}

func write(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.yaml")
	labtest.Must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// A site is one API server that is both the host and its only tenant.
type site struct {
	*host.Host
	nodes *fleet.Fleet
}

func newSite(t *testing.T, nodes fleet.Options) site {
	t.Helper()
	labtest.NeedNamespace(t)
	h, err := host.StartLight(t.Context(), labtest.New(t), "host")
	labtest.Must(t, err)
	nodes.Count, nodes.LeaseDurationSeconds = 5, int32(4*renewal/time.Second)
	kubelets, err := fleet.Start(t.Context(), h.Cluster, nodes)
	labtest.Must(t, err)
	probe, err := host.ProbeCredentials(t.Context(), h.Cluster)
	labtest.Must(t, err)
	labtest.Must(t, h.Enrol(t.Context(), tenant, tenant, probe.Kubeconfig()))
	return site{h, kubelets}
}

// replicas checks the counts of the tenant's control plane.
func (s site) replicas(want int32) func(context.Context) error {
	return func(ctx context.Context) error {
		for _, name := range (host.ControlPlane{}).Deployments() {
			d, err := s.Client.AppsV1().Deployments(tenant).Get(ctx, name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			if *d.Spec.Replicas != want {
				return fmt.Errorf("%s has %d replicas", name, *d.Spec.Replicas)
			}
		}
		return nil
	}
}

// outlastGrace fails if a node is marked in the time in which a silent one would be.
func (s site) outlastGrace(t *testing.T, cutAt time.Time) {
	t.Helper()
	labtest.Throughout(t, max(time.Until(cutAt.Add(grace+2*renewal)), renewal), "no node to be marked", func(ctx context.Context) error {
		_, marked, err := s.ReadyNodes(ctx)
		if len(marked) > 0 {
			return errors.Join(err, fmt.Errorf("%q are not Ready", marked))
		}
		return err
	})
}
