package doctor

import (
	"encoding/json"
	"net/http"
	"strconv"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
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
		pause   *dependent.Pause
	}{
		"few enough":          {most, func(attributes) bool { return false }, false, nil},
		"too many":            {most + 1, func(attributes) bool { return false }, true, nil},
		"only pods":           {most + 1, func(a attributes) bool { return a.Resource == "pods" }, true, nil},
		"in their namespaces": {most + 1, func(a attributes) bool { return a.Namespace != "" }, false, nil},
		"nothing is scaled":   {most + 1, func(attributes) bool { return false }, false, new(dependent.Pause)},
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
		dependents := []dependent.Dependent{{Kind: appsv1.SchemeGroupVersion.WithKind("Deployment"), Pause: tc.pause}}
		c := &collector{tenants: map[findingKey][]string{}}
		newRBACChecker(reviews, c.host(), types.NamespacedName{}, status.Report{User: "prober"}).checkCapacity(t.Context(), tenants, dependents)
		if findings := c.findings(); (Worst(findings) == Warning) != tc.warns {
			t.Errorf("%s: got %+v", name, findings)
		}
	}
}
