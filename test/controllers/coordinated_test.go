package controllers

import (
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

// The API server picks the leader. Both programs must tell it the same about
// themselves, or it would always prefer one of them.
func TestCoordinatedElection(t *testing.T) {
	t.Parallel()
	const gate = "--feature-gates=CoordinatedLeaderElection=true"
	r := newRig(t, lab.ClusterOptions{APIServerArgs: []string{gate, "--runtime-config=coordination.k8s.io/v1beta1=true"}})
	candidates := r.CoordinationV1beta1().LeaseCandidates(metav1.NamespaceSystem)

	type candidacy struct {
		lease, binaryVersion, emulationVersion string
		strategy                               coordinationv1.CoordinatedLeaseStrategy
	}
	announced := map[program]candidacy{}
	for _, p := range []program{stock, holdfast} {
		labtest.Must(t, candidates.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
		r.run(string(p), func(r *rig) {
			r.awaitWork(r.start(p, gate))
			lease := await(r.T, r.leases, electionLease, "a holder", isHeld)
			if got := ptr.Deref(lease.Spec.Strategy, ""); got != coordinationv1.OldestEmulationVersion {
				r.Errorf("the Lease's strategy is %q, so the API server did not pick its holder", got)
			}
			spec := await(r.T, candidates, holder(lease), "the holder's LeaseCandidate", exists).Spec
			announced[p] = candidacy{spec.LeaseName, spec.BinaryVersion, spec.EmulationVersion, spec.Strategy}
		})
	}
	if len(announced) == 2 && announced[holdfast] != announced[stock] {
		t.Errorf("holdfast stands as %+v, and the stock one as %+v", announced[holdfast], announced[stock])
	}
}
