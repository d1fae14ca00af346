package install

import (
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
	"github.com/holdfast-k8s/holdfast/internal/lab/host"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

func TestMain(m *testing.M) { labtest.MainInNamespace(m) }

const (
	checkout = "../.."
	chartDir = checkout + "/deploy/chart"

	tenant = "blue" // and its namespace
)

// A rig is one API server that is both the host and its only tenant.
type rig struct{ *labtest.Rig }

func newRig(t *testing.T) rig {
	t.Helper()
	labtest.NeedNamespace(t)
	r := labtest.StartHost(t, host.StartLight)
	r.StartNodes(r.Cluster, fleet.Options{Count: 5})
	r.Must(r.Host.Enrol(t.Context(), tenant, tenant, r.ProbeCredentials().Kubeconfig()))
	return rig{r}
}

// outlastGrace fails if a node becomes NotReady in the time in which a silent one would.
func (r rig) outlastGrace(cutAt time.Time) {
	r.Helper()
	r.Throughout(max(time.Until(cutAt.Add(labtest.Grace+2*labtest.Renewal)), labtest.Renewal), "every node to stay Ready", r.NotReady(0))
}
