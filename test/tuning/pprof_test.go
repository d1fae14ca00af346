package tuning

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/host"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

const prober = "holdfast-prober"

// proberWith returns credentials for a prober without tenants, with further rights.
func (r *rig) proberWith(rules ...rbacv1.PolicyRule) lab.Credentials {
	r.Helper()
	secrets := rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"list", "watch"}}
	credentials, err := r.cluster.User(r.Context(), prober, lab.Grant{Rules: append(rules, secrets)})
	r.must(err)
	return credentials
}

func (r *rig) startProber(as lab.Credentials, args ...string) *lab.Process {
	r.Helper()
	return r.start(as, append([]string{"prober", "--config-file=" + r.file("prober.yaml", host.ProberConfig(grace))}, args...)...)
}

func TestProfilesOpenMoveAndClose(t *testing.T) {
	t.Parallel()
	r := startRig(t, lab.ClusterOptions{})
	account := r.proberWith(slices.Concat(toRead(prober), toReport(prober))...)
	r.startProber(account)
	first, second, foreign := r.addr(), r.addr(), r.addr()

	t.Log("The CRD arrives after the start")
	r.installCRDs()
	r.tune("cnrm-controller-manager", pprofAt(foreign))
	r.tune(prober, pprofAt(first))
	r.await("the endpoint", r.reports(prober), profiles(first, "prober"))
	// Any address of 127/8 would reach a socket that listens on all.
	r.must(closed(netip.AddrPortFrom(netip.MustParseAddr("127.0.0.2"), first.Port()))(t.Context()))

	pprof := exec.CommandContext(t.Context(), "go", "tool", "pprof", "-top", "-symbolize=none", "http://"+first.String()+"/debug/pprof/goroutine")
	pprof.Env = append(os.Environ(), "PPROF_TMPDIR="+t.TempDir())
	if out, err := pprof.CombinedOutput(); err != nil || !strings.Contains(string(out), "internal/prober") {
		t.Fatalf("go tool pprof: %v\n%s", err, out)
	}

	t.Log("A busy port and bad values leave the last good setting")
	squatter, err := new(net.ListenConfig).Listen(t.Context(), "tcp", second.String())
	r.must(err)
	defer squatter.Close()
	r.tune(prober, "{rateLimit: {qps: -1}, pprof: {support: yes please}}")
	r.await("two bad values", r.reports(prober, "spec.rateLimit.qps", "spec.pprof.support"), profiles(first, "prober"))
	r.tune(prober, pprofAt(second))
	r.await("a busy port", r.reports(prober, second.String()+": bind: address already in use"), profiles(first, "prober"))
	r.must(squatter.Close())
	r.await("the move", r.reports(prober), profiles(second, "prober"), closed(first))

	t.Log("A second replica finds the port taken, and the first does not hide that")
	twin := r.startProber(account)
	busy := r.reports(prober, fmt.Sprintf("/%d: spec.pprof.port", twin.PID()))
	r.await("the second replica's failure", busy)
	labtest.Throughout(t, 3*time.Second, "the failure to stay", busy)
	r.must(twin.Signal(syscall.SIGTERM))
	r.must(twin.Wait(t.Context()))
	r.must(r.reports(prober)(t.Context()))

	t.Log("The setting outlasts the API server")
	r.cluster.StopAPIServer()
	labtest.Throughout(t, 2*time.Second, "the endpoint", profiles(second, "prober"))
	r.must(r.cluster.StartAPIServer(t.Context()))
	r.must(profiles(second, "prober")(t.Context()))
	r.tune(prober, "{pprof: {support: none}}")
	r.await("the end of the endpoint", r.reports(prober), closed(second))

	t.Log("Without the object, the flags apply")
	r.tune(prober, pprofAt(first))
	r.await("the endpoint", profiles(first, "prober"))
	r.must(r.objects.Delete(t.Context(), prober, metav1.DeleteOptions{}))
	r.await("the end of the endpoint", closed(first))

	other, err := r.get(t.Context(), "cnrm-controller-manager")
	r.must(err)
	r.must(closed(foreign)(t.Context()))
	if other.Status.Phase != "" {
		t.Errorf("an object of another name has the status %+v", other.Status)
	}
}

func TestMissingRights(t *testing.T) {
	t.Parallel()
	r := startRig(t, lab.ClusterOptions{})
	r.installCRDs()
	addr := r.addr()
	r.tune(prober, pprofAt(addr))

	t.Log("It starts without the right to read")
	p := r.startProber(r.proberWith())
	r.must(closed(addr)(t.Context()))

	t.Log("It applies without the right to report")
	r.proberWith(toRead(prober)...)
	r.await("the endpoint", profiles(addr, "prober"), logs(p, "its status cannot be written"))
	r.proberWith(slices.Concat(toRead(prober), toReport(prober))...)
	r.tune(prober, strings.Replace(pprofAt(addr), "{", "{rateLimit: {}, ", 1))
	r.await("the status", r.reports(prober))

	t.Log("It goes back to its flags when the right has gone")
	r.proberWith()
	r.cluster.StopAPIServer() // An open watch is not authorized again.
	r.must(r.cluster.StartAPIServer(t.Context()))
	r.await("the end of the endpoint", closed(addr), logs(p, "Running on flags"))
}

func logs(p *lab.Process, text string) check {
	return func(context.Context) error {
		log, err := os.ReadFile(p.LogPath())
		if err == nil && !strings.Contains(string(log), text) {
			return fmt.Errorf("the log has no %q", text)
		}
		return err
	}
}
