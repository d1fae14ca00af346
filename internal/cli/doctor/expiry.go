package doctor

import (
	"time"

	"github.com/holdfast-k8s/holdfast/internal/prober/tenant"
)

func checkExpiry(out scope, v tenant.Validity, now time.Time) {
	const advice = "Replace them, or repair what rotates them. holdfast enrol stores a token that does not expire."
	switch at := v.Expires.UTC().Format(time.RFC3339); {
	case v.Expires.IsZero():
	case !now.Before(v.Expires):
		out.add(Error, checkSecrets, "the kubeconfig's credentials expired at "+at, advice)
	case !now.Before(v.RenewBy()):
		out.add(Warning, checkSecrets, "the kubeconfig's credentials expire at "+at+", and the prober is then blind", advice)
	}
}
