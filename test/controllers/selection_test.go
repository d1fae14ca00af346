package controllers

import (
	"context"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

// The publisher is easy to see at work: it puts this ConfigMap in every namespace.
const (
	publisher       = "root-ca-certificate-publisher-controller"
	publishedConfig = "kube-root-ca.crt"
)

// The node lifecycle controller is switched off too, since the hold builds it apart.
func (r *rig) testControllerSwitchedOff() {
	m := r.start(holdfast, "--controllers=-"+publisher+",-nodelifecycle")
	r.expectNoPublisher()
	if checks := m.awaitChecks(r.T, "deployment-controller"); checks.HasAny(publisher, "node-lifecycle-controller") {
		r.Errorf("a controller that is off has a health check: %v", checks)
	}
}

// expectNoPublisher returns a namespace that other controllers have served.
func (r *rig) expectNoPublisher() string {
	r.Helper()
	ns := r.awaitServedNamespace()
	r.Throughout(2*time.Second, "the publisher not to run", func(ctx context.Context) error {
		return absent(ctx, r.CoreV1().ConfigMaps(ns), publishedConfig)
	})
	return ns
}

const (
	migrationLease  = "migration"
	migrationConfig = `
apiVersion: controllermanager.config.k8s.io/v1
kind: LeaderMigrationConfiguration
leaderName: ` + migrationLease + `
controllerLeaders:
  - {name: ` + publisher + `, component: kube-controller-manager}
  - {name: ttl-controller, component: cloud-controller-manager}
`
)

func TestLeaderMigration(t *testing.T) {
	t.Parallel()
	r := newRig(t, lab.ClusterOptions{})
	_, err := r.Cluster.User(t.Context(), user.KubeControllerManager, lab.Grant{Namespace: metav1.NamespaceSystem, Rules: []rbacv1.PolicyRule{{
		APIGroups: []string{coordinationv1.GroupName}, Resources: []string{"leases"}, ResourceNames: []string{migrationLease}, Verbs: []string{"get", "update"},
	}}})
	labtest.Must(t, err)
	config := labtest.WriteFile(t, migrationConfig)

	create(t, r.leases, &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: migrationLease},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("another"), LeaseDurationSeconds: new(int32(3600))},
	})
	m := r.start(holdfast, "--enable-leader-migration", "--leader-migration-config="+config)
	ns := r.expectNoPublisher()

	labtest.Must(t, r.leases.Delete(t.Context(), migrationLease, metav1.DeleteOptions{}))
	await(t, r.leases, migrationLease, "the migration Lease to be taken", isHeld)
	await(t, r.CoreV1().ConfigMaps(ns), publishedConfig, "the migrated controller to run", exists)
	if m.awaitChecks(t, publisher).Has("ttl-controller") {
		t.Error("it runs a controller that belongs to another component")
	}
}
