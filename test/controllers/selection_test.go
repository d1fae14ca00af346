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
func (a *arena) testControllerSwitchedOff(t *testing.T) {
	m := holdfast.start(t, a.Cluster, "--controllers=-"+publisher+",-nodelifecycle")
	a.expectNoPublisher(t)
	if checks := m.awaitChecks(t, "deployment-controller"); checks.HasAny(publisher, "node-lifecycle-controller") {
		t.Errorf("a controller that is off has a health check: %v", checks)
	}
}

// expectNoPublisher returns a namespace that other controllers have served.
func (a *arena) expectNoPublisher(t *testing.T) string {
	t.Helper()
	ns := a.awaitServedNamespace(t)
	labtest.Throughout(t, 2*time.Second, "the publisher not to run", func(ctx context.Context) error {
		return absent(ctx, a.Client.CoreV1().ConfigMaps(ns), publishedConfig)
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
	a := newArena(t)
	_, err := a.User(t.Context(), user.KubeControllerManager, lab.Grant{Namespace: metav1.NamespaceSystem, Rules: []rbacv1.PolicyRule{{
		APIGroups: []string{coordinationv1.GroupName}, Resources: []string{"leases"}, ResourceNames: []string{migrationLease}, Verbs: []string{"get", "update"},
	}}})
	labtest.Must(t, err)
	config := writeFile(t, a.Lab(), "migration.yaml", []byte(migrationConfig))

	create(t, a.leases, &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: migrationLease},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("another"), LeaseDurationSeconds: new(int32(3600))},
	})
	m := holdfast.start(t, a.Cluster, "--enable-leader-migration", "--leader-migration-config="+config)
	ns := a.expectNoPublisher(t)

	labtest.Must(t, a.leases.Delete(t.Context(), migrationLease, metav1.DeleteOptions{}))
	await(t, a.leases, migrationLease, "the migration Lease to be taken", isHeld)
	await(t, a.Client.CoreV1().ConfigMaps(ns), publishedConfig, "the migrated controller to run", exists)
	if m.awaitChecks(t, publisher).Has("ttl-controller") {
		t.Error("it runs a controller that belongs to another component")
	}
}
