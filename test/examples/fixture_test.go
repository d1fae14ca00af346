package examples

import (
	"context"
	"encoding/json"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

// A rig is a cluster with nodes, which is its own host. Examples run in it one after
// the other, since each cuts the nodes off, and a prober finds the tenants of all.
type rig struct {
	*labtest.Rig
	// enrolled counts the tenants that this example has enrolled by a Secret.
	enrolled int
}

func newRig(r *labtest.Rig) *rig {
	r.StartNodes(r.Cluster, fleet.Options{Count: 4})
	r.ApplyFile("testdata/crds.yaml")
	return &rig{Rig: r}
}

func (r *rig) run(example string, test func(*rig)) {
	r.Run(example, func(t *testing.T) { test(&rig{Rig: r.For(t)}) })
}

// example returns the absolute path of a file in deploy/examples.
func (r *rig) example(name string) string {
	path, err := filepath.Abs(filepath.Join("../../deploy/examples", name))
	r.Must(err)
	return path
}

// get decodes the object at a path of the API.
func (r *rig) get(path string, into any) {
	r.Helper()
	body, err := r.Get(r.Context(), path)
	r.Must(err)
	r.Must(json.Unmarshal([]byte(body), into))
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
	r.Must(err)
	return string(text)
}

// await waits until the object at each path has the text in its state.
func (r *rig) await(want map[string]string) {
	r.Helper()
	for path, text := range want {
		r.Eventually(path, func(context.Context) error {
			got := r.state(path)
			return labtest.Expect(nil, strings.Contains(got, text), "it is %s, and has no %s", got, text)
		})
	}
}

var delay = regexp.MustCompile(`initialDelay: \w+`)

// start runs a part of the shipped binary with an example's config, until the example ends.
// The config's delays are cut to a second.
func (r *rig) start(part, config string, creds lab.Credentials, args ...string) *lab.Process {
	r.Helper()
	labtest.Run(r, "", labtest.Holdfast(r), "validate", r.example(config))
	quick := labtest.WriteFile(r, delay.ReplaceAllString(labtest.ReadFile(r, r.example(config)), "initialDelay: 1s"))
	return r.LaunchReplica(part, creds, append(args, "--config-file", quick)...).Process
}

func (r *rig) awaitLog(p *lab.Process, text string, times int) {
	r.Helper()
	r.Eventually("a line of the log", labtest.LoggedTimes(p, text, times))
}
