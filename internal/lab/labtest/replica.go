package labtest

import (
	"context"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"strings"
	"sync/atomic"
	"syscall"

	"k8s.io/client-go/rest"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

var processes atomic.Int32

// ProcessName returns a name for a process and its log that no other has.
func (r *Rig) ProcessName(program string) string {
	return fmt.Sprint(path.Base(r.Name()), "-", program, "-", processes.Add(1))
}

// A Replica is a process of a part of holdfast. It is killed when the test ends.
type Replica struct{ *lab.Replica }

// LaunchReplica runs a command of the holdfast binary, such as prober.
func (r *Rig) LaunchReplica(command string, as lab.Credentials, args ...string) *Replica {
	r.Helper()
	replica, err := r.Cluster.Lab().LaunchReplica(r.ProcessName(command), lab.Part{Binary: Holdfast(r), Command: command, Credentials: as, Args: args})
	r.Must(err)
	r.Cleanup(replica.Kill)
	return &Replica{replica}
}

// StartReplica is LaunchReplica, but returns when the replica is ready.
func (r *Rig) StartReplica(command string, as lab.Credentials, args ...string) *Replica {
	r.Helper()
	replica := r.LaunchReplica(command, as, args...)
	r.Must(replica.Await(r.Context(), command+" to be ready", replica.Ready))
	return replica
}

// Stop sends SIGTERM, and requires a clean exit.
func (r *Rig) Stop(p *lab.Process) {
	r.Helper()
	r.Must(p.Signal(syscall.SIGTERM))
	r.Must(p.Wait(r.Context()))
}

// Shows checks the value of a series.
func (p *Replica) Shows(want float64, name string, labels ...string) Check {
	return p.ShowsBetween(want, want, name, labels...)
}

// ShowsBetween checks that a series is at least lo and at most hi.
func (p *Replica) ShowsBetween(lo, hi float64, name string, labels ...string) Check {
	return func(ctx context.Context) error {
		got, err := p.Metric(ctx, name, labels...)
		return Expect(err, lo <= got && got <= hi, "%s%q is %v, want %v to %v", name, labels, got, lo, hi)
	}
}

// Proxy returns credentials that lead to the API server through a reverse proxy.
// wrap returns what serves the requests, and may change the proxy.
func (r *Rig) Proxy(as lab.Credentials, wrap func(*httputil.ReverseProxy) http.Handler) lab.Credentials {
	r.Helper()
	transport, err := rest.TransportFor(as.Config())
	r.Must(err)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: as.Addr})
	proxy.Transport, proxy.FlushInterval = transport, -1
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	server := httptest.NewTLSServer(wrap(proxy))
	r.Cleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return lab.Credentials{Cluster: as.Cluster, Addr: server.Listener.Addr().String(), CA: ca, Token: as.Token}
}

// A Manager is a running controller manager. It is killed when the test ends.
type Manager struct {
	*lab.Process
	// Admin is the cluster's admin, at the manager's secure port.
	Admin lab.Credentials
}

// StartManager runs a controller manager as kubeadm does. It sets the name and address.
func (r *Rig) StartManager(opts lab.ControllerManagerOptions) *Manager {
	r.Helper()
	opts.Name, opts.Addr, opts.AsKubeadm = r.ProcessName("manager"), r.FreeAddr(), true
	ctx, cancel := context.WithTimeout(r.Context(), Patience)
	defer cancel()
	process, err := r.Cluster.StartControllerManager(ctx, opts)
	r.Must(err)
	r.Cleanup(process.Kill)
	return &Manager{process, r.Cluster.Admin.Via(opts.Addr.String())}
}

// Reports checks for a whole line of /metrics.
func (m *Manager) Reports(line string) Check {
	return func(ctx context.Context) error {
		page, err := m.Admin.Get(ctx, "/metrics")
		return Expect(err, strings.Contains(page, "\n"+line+"\n"), "no metric %s", line)
	}
}
