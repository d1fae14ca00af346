package examples

import (
	"context"
	_ "embed" // for the CRDs
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
	"github.com/holdfast-k8s/holdfast/internal/lab/host"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

//go:embed testdata/crds.yaml
var crds []byte

// rig is a cluster with nodes, which is its own host. Examples take turns in it,
// since each cuts the nodes off, and a prober finds the tenants of all.
type rig struct {
	*testing.T
	cluster *lab.Cluster
	host    *host.Host // nil where a controller manager runs
	nodes   *fleet.Fleet
	// enrolled counts the tenants that this turn has enrolled by a Secret.
	enrolled int
}

func newRig(t *testing.T, cluster *lab.Cluster) *rig {
	nodes, err := fleet.Start(t.Context(), cluster, fleet.Options{Count: 4, LeaseDurationSeconds: 12})
	labtest.Must(t, err)
	labtest.Must(t, cluster.Apply(t.Context(), crds))
	return &rig{T: t, cluster: cluster, nodes: nodes}
}

// turn runs one example.
func (r *rig) turn(name string, test func(*rig)) {
	r.Run(name, func(t *testing.T) {
		inner := *r
		inner.T = t
		test(&inner)
	})
}

func (r *rig) must(err error) {
	r.Helper()
	labtest.Must(r, err)
}

func (r *rig) cut()  { r.must(r.nodes.Cut(r.nodes.Names()...)) }
func (r *rig) heal() { r.must(r.nodes.Heal(r.nodes.Names()...)) }

// example returns the absolute path of a file in deploy/examples.
func (r *rig) example(name string) string {
	path, err := filepath.Abs(filepath.Join("../../deploy/examples", name))
	r.must(err)
	return path
}

func (r *rig) read(path string) []byte {
	r.Helper()
	content, err := os.ReadFile(path)
	r.must(err)
	return content
}

func (r *rig) apply(manifests string) {
	r.Helper()
	r.must(r.cluster.Apply(r.Context(), []byte(manifests)))
}

// get decodes the object at a path of the API.
func (r *rig) get(path string, into any) {
	r.Helper()
	body, err := r.cluster.Client.Discovery().RESTClient().Get().AbsPath(path).DoRaw(r.Context())
	r.must(err)
	r.must(json.Unmarshal(body, into))
}

// state is the part of an object that a hold may change.
type state struct {
	Metadata struct {
		Labels      map[string]string `json:"labels,omitempty"`
		Annotations map[string]string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec json.RawMessage `json:"spec,omitempty"`
}

func (r *rig) state(path string) string {
	r.Helper()
	var s state
	r.get(path, &s)
	text, err := json.Marshal(s)
	r.must(err)
	return string(text)
}

// await waits until the object at each path has the text in its state.
func (r *rig) await(want map[string]string) {
	r.Helper()
	for path, text := range want {
		labtest.Eventually(r, path, func(context.Context) error {
			if got := r.state(path); !strings.Contains(got, text) {
				return fmt.Errorf("it is %s, and has no %s", got, text)
			}
			return nil
		})
	}
}

var delay = regexp.MustCompile(`initialDelay: \w+`)

// start runs a part of the shipped binary with an example's config, until the turn ends.
// The config's delays are cut to a second.
func (r *rig) start(part, config string, creds lab.Credentials, args ...string) *lab.Process {
	r.Helper()
	name := filepath.Base(r.Name()) + "-" + part
	check, err := r.cluster.Lab().Start(name+"-validate", labtest.Holdfast(r), "validate", r.example(config))
	r.must(err)
	r.must(check.Wait(r.Context()))

	kubeconfig, err := r.cluster.Lab().WriteFile(name+".kubeconfig", creds.Kubeconfig())
	r.must(err)
	quick, err := r.cluster.Lab().WriteFile(name+".yaml", delay.ReplaceAll(r.read(r.example(config)), []byte("initialDelay: 1s")))
	r.must(err)
	p, err := r.cluster.Lab().Start(name, labtest.Holdfast(r), append([]string{
		part, "--config-file", quick, "--kubeconfig", kubeconfig, "--metrics-bind-addr=0", "--health-bind-addr=0",
	}, args...)...)
	r.must(err)
	r.Cleanup(p.Kill)
	return p
}

func (r *rig) awaitLog(p *lab.Process, text string, times int) {
	r.Helper()
	labtest.Eventually(r, text+" in the log", func(context.Context) error {
		if n := strings.Count(string(r.read(p.LogPath())), text); n < times {
			return fmt.Errorf("it is there %d times, not %d", n, times)
		}
		return nil
	})
}
