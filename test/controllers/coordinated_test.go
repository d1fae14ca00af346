package controllers

import (
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

// The API server picks the leader. Both programs must tell it the same about
// themselves, or it would always prefer one of them.
func TestCoordinatedElection(t *testing.T) {
	t.Parallel()
	const gate = "--feature-gates=CoordinatedLeaderElection=true"
	a := newArena(t, gate, "--runtime-config=coordination.k8s.io/v1beta1=true")
	candidates := a.Client.CoordinationV1beta1().LeaseCandidates(metav1.NamespaceSystem)

	type candidacy struct {
		lease, binaryVersion, emulationVersion string
		strategy                               coordinationv1.CoordinatedLeaseStrategy
	}
	announced := map[program]candidacy{}
	for _, p := range []program{stock, holdfast} {
		labtest.Must(t, candidates.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
		a.run(t, string(p), func(t *testing.T) {
			a.awaitWork(t, p.start(t, a.Cluster, gate))
			lease := await(t, a.leases, electionLease, "a holder", isHeld)
			if got := ptr.Deref(lease.Spec.Strategy, ""); got != coordinationv1.OldestEmulationVersion {
				t.Errorf("the Lease's strategy is %q, so the API server did not pick its holder", got)
			}
			spec := await(t, candidates, holder(lease), "the holder's LeaseCandidate", exists).Spec
			announced[p] = candidacy{spec.LeaseName, spec.BinaryVersion, spec.EmulationVersion, spec.Strategy}
		})
	}
	if len(announced) == 2 && announced[holdfast] != announced[stock] {
		t.Errorf("holdfast stands as %+v, and the stock one as %+v", announced[holdfast], announced[stock])
	}
}
