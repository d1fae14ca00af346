package tenant

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
)

func TestWatcher(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var gardener atomic.Bool
		host := kubetest.NewStore(func(req *http.Request) (runtime.Object, error) {
			switch {
			case strings.Contains(req.URL.Path, "/deleted/"):
				return nil, apierrors.NewForbidden(corev1.Resource("secrets"), "", nil)
			case !req.URL.Query().Has("watch") && gardener.Load():
				return &metav1.APIResourceList{APIResources: []metav1.APIResource{{Name: "clusters"}}}, nil
			}
			return &metav1.APIResourceList{}, nil
		}, corev1.SchemeGroupVersion.WithKind("Secret"), clusterResource.GroupVersion().WithKind("Cluster"))
		secret := func(namespace, name, labels string) string {
			return fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {namespace: %s, name: %s, labels: {%s}}, data: {kubeconfig: eA==}}`, namespace, name, labels)
		}
		host.Put(secret("a", "old", Label+": old"))
		host.Put(secret("a", "probe", ""))

		w := kubetest.Must(NewWatcher(host.Config(), "probe", Namespaces{"a", "b", "deleted"}))
		var updates kubetest.Log
		go w.Run(t.Context(), func(u Update) {
			entry := fmt.Sprintf("%s, initial %t:", u.Namespace, u.Initial)
			for _, t := range u.Tenants {
				entry += fmt.Sprintf(" %s has %s, ignores %d", t.Name, t.Access.Kubeconfig, len(t.Ignored))
			}
			if u.Initial || u.Namespace == "b" { // The others' updates race with the initial ones.
				updates.Add(entry)
			}
		})
		updates.Expect(t, 0, "a, initial true: old has x, ignores 0")
		host.Put(secret("b", "s", Label+": new"))
		updates.Expect(t, 0, "b, initial false: new has x, ignores 0")
		host.Delete(secret("b", "s", Label+": new"))
		updates.Expect(t, 0, "b, initial false:")

		// Gardener is installed later, and takes over a namespace.
		for _, name := range []string{"a", "other"} {
			host.Put(`{apiVersion: extensions.gardener.cloud/v1alpha1, kind: Cluster, metadata: {name: ` + name + `}}`)
		}
		gardener.Store(true)
		updates.Expect(t, discoveryInterval, "a, initial true: a has x, ignores 1", "other, initial true:")
	})
}
