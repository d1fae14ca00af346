package election

import (
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
)

func TestARenewalReplacesOnlyWhatItsLeaderHasRead(t *testing.T) {
	for _, c := range []struct{ stored, from, to, want string }{
		{"a", "a", "b", "b"},
		{"of the last leader", "", "b", "of the last leader"},
		{"a", "a", "", ""},
	} {
		e := &Elector{leases: &leaseClient{}}
		e.SetAnnotation("report")
		e.Replace("key", c.from, c.to)
		client := kubetest.NewCluster()
		e.leases.client = kubetest.Must(newLeaseClient(client.Config(), Config{})).client
		lease := &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Name: "l", Annotations: map[string]string{"key": c.stored}},
			Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("me")},
		}
		written := kubetest.Must(e.leases.Leases("ns").Update(t.Context(), lease, metav1.UpdateOptions{}))
		if written.Annotations["key"] != c.want || e.Stored("key") != c.want {
			t.Errorf("%+v: wrote %q, and has %q as stored", c, written.Annotations["key"], e.Stored("key"))
		}
	}
}
