package tuning

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"

	"github.com/holdfast-k8s/holdfast/api/customize/v1alpha1"
	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

type check = func(context.Context) error

// A rig is a cluster in which parts are tuned.
type rig struct {
	*testing.T
	cluster *lab.Cluster
	objects dynamic.ResourceInterface
	started int // processes, to name their logs
}

func newRig(t *testing.T, cluster *lab.Cluster) *rig {
	client, err := dynamic.NewForConfig(cluster.Config())
	labtest.Must(t, err)
	return &rig{T: t, cluster: cluster, objects: client.Resource(v1alpha1.Resource)}
}

func startRig(t *testing.T, opts lab.ClusterOptions) *rig {
	cluster, err := labtest.New(t).StartCluster(t.Context(), "cluster", opts)
	labtest.Must(t, err)
	return newRig(t, cluster)
}

func (r *rig) must(err error) {
	r.Helper()
	labtest.Must(r, err)
}

func (r *rig) await(what string, checks ...check) {
	r.Helper()
	labtest.Eventually(r, what, func(ctx context.Context) (err error) {
		for _, c := range checks {
			err = errors.Join(err, c(ctx))
		}
		return err
	})
}

func (r *rig) installCRDs() {
	r.Helper()
	crds, err := exec.CommandContext(r.Context(), labtest.Holdfast(r), "crds").Output()
	r.must(err)
	r.must(r.cluster.Apply(r.Context(), crds))
}

func (r *rig) addr() netip.AddrPort {
	r.Helper()
	addr, err := r.cluster.Lab().FreeAddr()
	r.must(err)
	return addr
}

func (r *rig) tune(name, spec string) {
	r.Helper()
	r.must(r.cluster.Apply(r.Context(), fmt.Appendf(nil,
		"{apiVersion: customize.core.cnrm.cloud.google.com/v1alpha1, kind: ControllerReconciler, metadata: {name: %s}, spec: %s}", name, spec)))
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
func (r *rig) reports(name string, texts ...string) check {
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
		if !ok {
			return fmt.Errorf("generation %d has the status %+v, want the errors %q", object.Generation, s, texts)
		}
		return nil
	}
}

// profiles checks that the process at addr has the word in its command line.
func profiles(addr netip.AddrPort, word string) check {
	return func(ctx context.Context) error {
		cmdline, err := lab.Get(ctx, "http://"+addr.String()+"/debug/pprof/cmdline")
		if err == nil && !strings.Contains(cmdline, word) {
			return fmt.Errorf("%s is served by %q", addr, cmdline)
		}
		return err
	}
}

func closed(addr netip.AddrPort) check {
	return func(ctx context.Context) error {
		if _, err := lab.Get(ctx, "http://"+addr.String()+"/debug/pprof/"); !errors.Is(err, syscall.ECONNREFUSED) {
			return errors.Join(fmt.Errorf("%s is open", addr), err)
		}
		return nil
	}
}

// The rights in docs/tuning.md.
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

// start runs a command of the holdfast binary, and returns when it is ready.
func (r *rig) start(as lab.Credentials, args ...string) *lab.Process {
	r.Helper()
	r.started++
	name, health := fmt.Sprint(args[0], "-", r.started), r.addr().String()
	p, err := r.cluster.Lab().Start(name, labtest.Holdfast(r), append(args,
		"--kubeconfig="+r.file(name+".kubeconfig", as.Kubeconfig()), "--metrics-bind-addr=0", "--health-bind-addr="+health)...)
	r.must(err)
	r.must(p.Await(r.Context(), name+" to be ready", func(ctx context.Context) error {
		_, err := lab.Get(ctx, "http://"+health+"/readyz")
		return err
	}))
	return p
}

func (r *rig) file(name string, content []byte) string {
	r.Helper()
	path, err := r.cluster.Lab().WriteFile(name, content)
	r.must(err)
	return path
}
