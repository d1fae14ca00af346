package prober

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/prober/tenant"
)

func annotate(r *rig, key, value string) {
	r.host.Put(strings.Replace(rigSecret, "name: s,", fmt.Sprintf("name: s, annotations: {%s: %q},", key, value), 1))
}

func TestATenantThatHibernatesDuringAHold(t *testing.T) {
	asleep := func(r *rig) {
		r.Helper()
		r.expect(time.Hour)
		if got := r.reported(); got.State != stateInactive.label || got.Held {
			r.Errorf("reported %+v", got)
		}
	}
	deleteNodes := func(r *rig) {
		r.Helper()
		r.hold()
		r.change(func() { r.nodesDeleted = true })
		asleep(r)
		r.expectMetric("tenant_controller_manager_stopped", 1) // in case they were deleted for being dead
	}
	for name, test := range map[string]func(*rig){
		"stays asleep while it is marked inactive": func(r *rig) {
			r.hold()
			annotate(r, tenant.InactiveAnnotation, "true")
			r.silence(0)
			asleep(r)
			annotate(r, tenant.InactiveAnnotation, "false")
			r.expect(3*time.Minute, "kcm=2", "mcm=2")
		},
		"stays asleep without Nodes, also under a new leader": func(r *rig) {
			deleteNodes(r)
			r.crash()
			r.start()
			asleep(r)
			r.change(func() { r.nodesDeleted = false })
			r.silence(0)
			r.expect(11*time.Minute, "kcm=2", "mcm=2")
		},
		"can be released without Nodes": func(r *rig) {
			deleteNodes(r)
			annotate(r, tenant.ReleasedAtAnnotation, time.Now().Format(time.RFC3339))
			r.expect(time.Minute, "kcm=2", "mcm=2")
		},
	} {
		t.Run(name, func(t *testing.T) { withRig(t, test) })
	}
}

func TestAControllerManagerAtZeroWithoutAHold(t *testing.T) {
	withRig(t, func(r *rig) {
		r.patch("mcm", `{"spec":{"replicas":0}}`)
		r.start()
		for _, replicas := range []int{2, 0, 2} {
			r.change(func() { r.patch("kcm", fmt.Sprintf(`{"spec":{"replicas":%d}}`, replicas)) })
			r.expect(2 * cleanUpInterval)
			r.expectMetric("tenant_controller_manager_stopped", boolValue(replicas == 0))
		}
	})
}

func TestTheExpiryOfCredentialsIsExported(t *testing.T) {
	withRig(t, func(r *rig) {
		r.start()
		const metric = "tenant_credentials_renew_by_timestamp_seconds"
		r.expectMetric(metric, 0)
		token := "a." + base64.RawURLEncoding.EncodeToString([]byte(`{"iat":1000,"exp":2000}`)) + ".c"
		kubeconfig := `{current-context: a, contexts: [{name: a, context: {cluster: a, user: a}}],
			clusters: [{name: a, cluster: {server: "https://127.0.0.1"}}], users: [{name: a, user: {token: ` + token + `}}]}`
		r.host.Put(strings.Replace(rigSecret, "eA==", base64.StdEncoding.EncodeToString([]byte(kubeconfig)), 1))
		r.expect(time.Minute)
		r.expectMetric(metric, 1900)
	})
}

func TestAPlannedHoldIsExportedAlsoWhileBlind(t *testing.T) {
	withRig(t, func(r *rig) {
		r.start()
		annotate(r, tenant.HoldUntilAnnotation, time.Now().Add(time.Hour).Format(time.RFC3339))
		r.change(func() { r.readErr = errForbidden })
		r.expect(time.Minute, "mcm=0", "kcm=0")
		r.expectMetric("tenant_planned", 1)
		r.change(func() { r.readErr = nil })
		r.expect(time.Hour+time.Minute, "kcm=2", "mcm=2")
		r.expectMetric("tenant_planned", 0)
	})
}
