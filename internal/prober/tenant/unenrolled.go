package tenant

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Unenrolled reports whether the Secret that enrolled t has gone.
func (t Tenant) Unenrolled() bool { return t.SecretGone && !t.Gardener() }

// WithoutSecret returns what is left of t when no Secret enrols it any more. It keeps the
// settings, but not a planned hold, which nobody could end now.
func (t Tenant) WithoutSecret() Tenant {
	t.SecretGone, t.Access = true, Access{Missing: "its Secret has been deleted, or has lost the label " + Label}
	t.Overrides.HoldUntil = time.Time{}
	return t
}

// Unenrolled returns the tenant of this name if it is one whose Secret has gone: nothing
// enrols it, although it could be. It must not be called before the Watcher is ready.
func (w *Watcher) Unenrolled(id types.NamespacedName) (Tenant, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	enrolled := slices.ContainsFunc(w.tenants(id.Namespace), func(t Tenant) bool { return t.Gardener() || t.Name == id.Name })
	// A Shoot without a Cluster has been deleted or migrated, and must not be scaled up.
	shoot := id.Name == id.Namespace && slices.ContainsFunc(w.synced, func(c sourceCache) bool {
		_, gardener := c.(gardenerCache)
		return gardener
	})
	t := Tenant{NamespacedName: id, Secret: secretReference(id.Namespace, id.Name)}
	return t.WithoutSecret(), w.allowed.Has(id.Namespace) && !enrolled && !shoot
}
