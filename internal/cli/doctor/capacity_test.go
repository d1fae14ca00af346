package doctor

import (
	"encoding/json"
	"net/http"
	"strconv"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	authorizationv1client "k8s.io/client-go/kubernetes/typed/authorization/v1"

	"github.com/holdfast-k8s/holdfast/internal/cli/admin"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
	"github.com/holdfast-k8s/holdfast/internal/prober/status"
)

func TestMoreTenantsThanTheHostCanStop(t *testing.T) {
	type attributes = *authorizationv1.ResourceAttributes
	const most = dependent.StoppedByHost
	for name, tc := range map[string]struct {
		tenants int
		allowed func(attributes) bool
		warns   bool
	}{
		"few enough":          {most, func(attributes) bool { return false }, false},
		"too many":            {most + 1, func(attributes) bool { return false }, true},
		"only pods":           {most + 1, func(a attributes) bool { return a.Resource == "pods" }, true},
		"in their namespaces": {most + 1, func(a attributes) bool { return a.Namespace != "" }, false},
	} {
		reviews := authorizationv1client.NewForConfigOrDie(kubetest.Server(func(req *http.Request) (runtime.Object, error) {
			var review authorizationv1.SubjectAccessReview
			err := json.NewDecoder(req.Body).Decode(&review)
			review.Status.Allowed = tc.allowed(review.Spec.ResourceAttributes)
			return &review, err
		}).Config()).SubjectAccessReviews()
		tenants := make([]admin.TenantRecords, tc.tenants)
		for i := range tenants {
			tenants[i].Namespace = strconv.Itoa(i)
		}
		c := &collector{tenants: map[findingKey][]string{}}
		newRBACChecker(reviews, c.host(), types.NamespacedName{}, status.Report{User: "prober"}).checkCapacity(t.Context(), tenants)
		if findings := c.findings(); (Worst(findings) == Warning) != tc.warns {
			t.Errorf("%s: got %+v", name, findings)
		}
	}
}
