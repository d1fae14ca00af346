package tuning

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"syscall"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/holdfast-k8s/holdfast/api/customize/v1alpha1"
	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

// A rig is a cluster in which parts are tuned.
type rig struct {
	*labtest.Rig
	objects dynamic.ResourceInterface
}

func newRig(r *labtest.Rig) *rig {
	return &rig{r, dynamic.NewForConfigOrDie(r.Cluster.Config()).Resource(v1alpha1.Resource)}
}

func (r *rig) tune(name, spec string) {
	r.Helper()
	r.Apply("{apiVersion: customize.core.cnrm.cloud.google.com/v1alpha1, kind: ControllerReconciler, metadata: {name: %s}, spec: %s}", name, spec)
}

// setLogLevel takes the annotation's value in JSON.
func (r *rig) setLogLevel(name, value string) {
	r.Helper()
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{"holdfast.dev/log-level":%s}}}`, value)
	_, err := r.objects.Patch(r.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{})
	r.Must(err)
}

func pprofAt(addr netip.AddrPort) string {
	return fmt.Sprintf("{pprof: {support: all, port: %d}}", addr.Port())
}

func (r *rig) get(ctx context.Context, name string) (object v1alpha1.ControllerReconciler, err error) {
	u, err := r.objects.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return object, err
	}
	return object, runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, &object)
}

// reports checks that the status is of the current spec, and has one error with
// each of the texts.
func (r *rig) reports(name string, texts ...string) labtest.Check {
	return func(ctx context.Context) error {
		object, err := r.get(ctx, name)
		if err != nil {
			return err
		}
		s, phase := object.Status, v1alpha1.PhaseApplied
		if len(texts) > 0 {
			phase = v1alpha1.PhaseFailed
		}
		ok := s.ObservedGeneration == object.Generation && s.Phase == phase && s.Healthy == (len(texts) == 0) && len(s.Errors) == len(texts)
		for i, text := range texts {
			ok = ok && strings.Contains(s.Errors[i], text)
		}
		return labtest.Expect(nil, ok, "generation %d has the status %+v, want the errors %q", object.Generation, s, texts)
	}
}

// profiles checks that the process at addr has the word in its command line.
func profiles(addr netip.AddrPort, word string) labtest.Check {
	return func(ctx context.Context) error {
		cmdline, err := lab.Get(ctx, "http://"+addr.String()+"/debug/pprof/cmdline")
		return labtest.Expect(err, strings.Contains(cmdline, word), "%s is served by %q", addr, cmdline)
	}
}

func closed(addr netip.AddrPort) labtest.Check {
	return func(ctx context.Context) error {
		if _, err := lab.Get(ctx, "http://"+addr.String()+"/debug/pprof/"); !errors.Is(err, syscall.ECONNREFUSED) {
			return errors.Join(fmt.Errorf("%s is open", addr), err)
		}
		return nil
	}
}

// The RBAC rules in docs/tuning.md.
func toRead(name string) []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		{APIGroups: []string{v1alpha1.Resource.Group}, Resources: []string{"controllerreconcilers"}, ResourceNames: []string{name}, Verbs: []string{"list", "watch"}},
		{APIGroups: []string{"apiextensions.k8s.io"}, Resources: []string{"customresourcedefinitions"},
			ResourceNames: []string{"controllerreconcilers.customize.core.cnrm.cloud.google.com"}, Verbs: []string{"list", "watch"}},
	}
}

func toReport(name string) []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		{APIGroups: []string{v1alpha1.Resource.Group}, Resources: []string{"controllerreconcilers/status"}, ResourceNames: []string{name}, Verbs: []string{"patch"}},
	}
}
