package tuning

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/host"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

const prober = "holdfast-prober"

// proberWith returns credentials for a prober without tenants, with further permissions.
func (r *rig) proberWith(rules ...rbacv1.PolicyRule) lab.Credentials {
	r.Helper()
	secrets := rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"list", "watch"}}
	credentials, err := r.Cluster.User(r.Context(), prober, lab.Grant{Rules: append(rules, secrets)})
	r.Must(err)
	return credentials
}

func (r *rig) startProber(as lab.Credentials, args ...string) *lab.Process {
	r.Helper()
	return r.StartReplica("prober", as, append(args, "--config-file="+labtest.WriteFile(r, host.ProberConfig(labtest.Grace)))...).Process
}

func TestProfilesOpenMoveAndClose(t *testing.T) {
	t.Parallel()
	r := newRig(labtest.Start(t, lab.ClusterOptions{}))
	account := r.proberWith(slices.Concat(toRead(prober), toReport(prober))...)
	r.startProber(account)
	first, second, foreign := r.FreeAddr(), r.FreeAddr(), r.FreeAddr()

	t.Log("The CRD arrives after the start")
	r.InstallCRDs()
	r.tune("cnrm-controller-manager", pprofAt(foreign))
	r.tune(prober, pprofAt(first))
	r.Eventually("the endpoint", r.reports(prober), profiles(first, "prober"))
	// Any address of 127/8 would reach a socket that listens on all.
	r.Must(closed(netip.AddrPortFrom(netip.MustParseAddr("127.0.0.2"), first.Port()))(t.Context()))

	pprof := exec.CommandContext(t.Context(), "go", "tool", "pprof", "-top", "-symbolize=none", "http://"+first.String()+"/debug/pprof/goroutine")
	pprof.Env = append(os.Environ(), "PPROF_TMPDIR="+t.TempDir())
	if out, err := pprof.CombinedOutput(); err != nil || !strings.Contains(string(out), "internal/prober") {
		t.Fatalf("go tool pprof: %v\n%s", err, out)
	}

	t.Log("A busy port and bad values leave the last good setting")
	occupant, err := new(net.ListenConfig).Listen(t.Context(), "tcp", second.String())
	r.Must(err)
	defer occupant.Close()
	r.tune(prober, "{rateLimit: {qps: -1}, pprof: {support: yes please}}")
	r.Eventually("two bad values", r.reports(prober, "spec.rateLimit.qps", "spec.pprof.support"), profiles(first, "prober"))
	r.tune(prober, pprofAt(second))
	r.Eventually("a busy port", r.reports(prober, second.String()+": bind: address already in use"), profiles(first, "prober"))
	r.Must(occupant.Close())
	r.Eventually("the move", r.reports(prober), profiles(second, "prober"), closed(first))

	t.Log("A second replica finds the port taken, and the first does not hide that")
	twin := r.startProber(account)
	busy := r.reports(prober, fmt.Sprintf("/%d: spec.pprof.port", twin.PID()))
	r.Eventually("the second replica's failure", busy)
	labtest.Throughout(t, 3*time.Second, "the failure to stay", busy)
	r.Stop(twin)
	r.Must(r.reports(prober)(t.Context()))

	t.Log("The setting outlasts the API server")
	r.Cluster.StopAPIServer()
	labtest.Throughout(t, 2*time.Second, "the endpoint", profiles(second, "prober"))
	r.Must(r.Cluster.StartAPIServer(t.Context()))
	r.Must(profiles(second, "prober")(t.Context()))
	r.tune(prober, "{pprof: {support: none}}")
	r.Eventually("the end of the endpoint", r.reports(prober), closed(second))

	t.Log("Without the object, the flags apply")
	r.tune(prober, pprofAt(first))
	r.Eventually("the endpoint", profiles(first, "prober"))
	r.Must(r.objects.Delete(t.Context(), prober, metav1.DeleteOptions{}))
	r.Eventually("the end of the endpoint", closed(first))

	other, err := r.get(t.Context(), "cnrm-controller-manager")
	r.Must(err)
	r.Must(closed(foreign)(t.Context()))
	if other.Status.Phase != "" {
		t.Errorf("an object of another name has the status %+v", other.Status)
	}
}

func TestMissingPermissions(t *testing.T) {
	t.Parallel()
	r := newRig(labtest.Start(t, lab.ClusterOptions{}))
	r.InstallCRDs()
	addr := r.FreeAddr()
	r.tune(prober, pprofAt(addr))

	t.Log("It starts without the permission to read")
	p := r.startProber(r.proberWith())
	r.Must(closed(addr)(t.Context()))

	t.Log("It applies without the permission to report")
	r.proberWith(toRead(prober)...)
	r.Eventually("the endpoint", profiles(addr, "prober"), labtest.Logged(p, "its status cannot be written"))
	r.proberWith(slices.Concat(toRead(prober), toReport(prober))...)
	r.tune(prober, strings.Replace(pprofAt(addr), "{", "{rateLimit: {}, ", 1))
	r.Eventually("the status", r.reports(prober))

	t.Log("It goes back to its flags when the permission has gone")
	r.proberWith()
	r.Cluster.StopAPIServer() // An open watch is not authorized again.
	r.Must(r.Cluster.StartAPIServer(t.Context()))
	r.Eventually("the end of the endpoint", closed(addr), labtest.Logged(p, "Running on flags"))
}
