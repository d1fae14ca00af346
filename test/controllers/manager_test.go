package controllers

import (
	"context"
	"io"
	"net/http"
	"regexp"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

// A program is one of the two controller managers.
type program string

const (
	stock    program = "stock"
	holdfast program = "holdfast"
)

// A manager is a running controller manager.
type manager struct{ *labtest.Manager }

func (r *rig) start(p program, args ...string) *manager {
	r.Helper()
	opts := lab.ControllerManagerOptions{Args: args}
	if p == holdfast {
		opts.Binary = labtest.HoldfastControllerManager(r)
	}
	return &manager{r.StartManager(opts)}
}

// request gets a path from the secure port, as someone.
func (m *manager) request(ctx context.Context, as lab.Credentials, path string) (status int, body string, err error) {
	config := as.Via(m.Admin.Addr).Config()
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return 0, "", err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, config.Host+path, nil)
	if err != nil {
		return 0, "", err
	}
	resp, err := client.Do(req)
	if err != nil {
		return 0, "", err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	return resp.StatusCode, string(data), err
}

var passingCheck = regexp.MustCompile(`(?m)^\[\+\](\S+) ok$`)

// checks returns the names of the health checks. A controller has one from when
// it is built, which is after the election.
func (m *manager) checks(ctx context.Context) (sets.Set[string], error) {
	page, err := m.Admin.Get(ctx, "/healthz?verbose")
	return captures(passingCheck, page), err
}

// awaitChecks returns all health checks, once the wanted ones are among them.
func (m *manager) awaitChecks(t *testing.T, want ...string) (checks sets.Set[string]) {
	t.Helper()
	labtest.Eventually(t, "health checks", func(ctx context.Context) (err error) {
		checks, err = m.checks(ctx)
		return labtest.Expect(err, checks.HasAll(want...), "missing %v", sets.List(sets.New(want...).Difference(checks)))
	})
	return checks
}

// leads returns nil if the process itself says that it holds the Lease.
func (m *manager) leads(ctx context.Context) error {
	return m.Reports(`leader_election_master_status{name="` + electionLease + `"} 1`)(ctx)
}

// captures returns what the pattern's first group matches anywhere in text.
func captures(pattern *regexp.Regexp, text string) sets.Set[string] {
	found := sets.New[string]()
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		found.Insert(match[1])
	}
	return found
}
