package labtest

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"slices"
	"strconv"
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
type Replica struct {
	*lab.Replica
	command string
}

// LaunchReplica runs a command of the holdfast binary, such as prober.
func (r *Rig) LaunchReplica(command string, as lab.Credentials, args ...string) *Replica {
	r.Helper()
	replica, err := r.Cluster.Lab().LaunchReplica(r.ProcessName(command), lab.Part{Binary: Holdfast(r), Command: command, Credentials: as, Args: args})
	r.Must(err)
	r.Cleanup(replica.Kill)
	return &Replica{replica, command}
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

// ErrNoSeries is why a metric has no value.
var ErrNoSeries = errors.New("no such series")

// Metric returns the first series of holdfast_COMMAND_NAME that has all the labels,
// which are given as key=value.
func (p *Replica) Metric(ctx context.Context, name string, labels ...string) (float64, error) {
	page, err := p.Metrics(ctx)
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(string(page)) {
		fields := strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune("{,} \n", r) })
		lacks := func(label string) bool {
			key, value, _ := strings.Cut(label, "=")
			return !slices.Contains(fields, key+"="+strconv.Quote(value))
		}
		if fields[0] == "holdfast_"+p.command+"_"+name && !slices.ContainsFunc(labels, lacks) {
			return strconv.ParseFloat(fields[len(fields)-1], 64)
		}
	}
	return 0, fmt.Errorf("%w: %s%q", ErrNoSeries, name, labels)
}

// Shows checks the value of a series.
func (p *Replica) Shows(want float64, name string, labels ...string) Check {
	return p.ShowsBetween(want, want, name, labels...)
}

// ShowsBetween checks that a series is at least lo and at most hi.
func (p *Replica) ShowsBetween(lo, hi float64, name string, labels ...string) Check {
	return func(ctx context.Context) error {
		got, err := p.Metric(ctx, name, labels...)
		if err == nil && (got < lo || got > hi) {
			return fmt.Errorf("%s%q is %v, want %v to %v", name, labels, got, lo, hi)
		}
		return err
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

// Page returns what the admin sees at a path, or an error unless the status is 200.
func (m *Manager) Page(ctx context.Context, path string) (string, error) {
	return m.Admin.Get(ctx, path)
}

// Reports checks for a whole line of /metrics.
func (m *Manager) Reports(line string) Check {
	return func(ctx context.Context) error {
		page, err := m.Page(ctx, "/metrics")
		return Expect(err, strings.Contains(page, "\n"+line+"\n"), "no metric %s", line)
	}
}
