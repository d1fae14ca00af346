// Package admin is what holdfast status, explain, incidents, hold, release and uninstall
// do. They talk to one API server only.
//
// For the prober, three sources are joined. The tenants and their overrides are on Clusters and
// Secrets, what is scaled down is on the dependents, and the rest is in the report
// that the leading prober keeps on its Lease.
//
// The controller manager and the sentinel hold the cluster's own nodes. Their record and
// their overrides are on their Lease, and their verdicts on the nodes.
package admin

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	admissionv1client "k8s.io/client-go/kubernetes/typed/admissionregistration/v1"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/holdfast-k8s/holdfast/internal/cli/terminal"
	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
	"github.com/holdfast-k8s/holdfast/internal/prober/status"
	"github.com/holdfast-k8s/holdfast/internal/prober/tenant"
)

// tenantsAtOnce bounds the tenants that are read or written at one time.
const tenantsAtOnce = 16

// Options are what a Host needs besides a cluster.
type Options struct {
	// ProberNamespace has the election Lease. Empty means any.
	ProberNamespace string
	// LeaseNamespace has the controller manager's or the sentinel's. Empty means any.
	LeaseNamespace string
	// Flags choose this cluster in a command that is suggested.
	Flags []string
	// Confirm calls warn, and asks whether to go on with a release. Nil means yes.
	Confirm func(ctx context.Context, warn func()) bool
	// Config, unless it is nil, takes the place of the one that the prober posts.
	Config *status.Config
	// Notes takes warnings and progress, a line at a time.
	Notes io.Writer
}

// Host is a host cluster as an operator sees it.
type Host struct {
	Tenants    *tenant.HostClient
	Dependents *dependent.Host

	opts      Options
	clock     *hostClock
	leases    coordinationv1client.LeasesGetter
	core      corev1client.CoreV1Interface
	admission admissionv1client.ValidatingAdmissionPolicyBindingsGetter

	mu    sync.Mutex
	noted sets.Set[string]
}

// NewHost returns a Host. It makes no request.
func NewHost(config *rest.Config, opts Options) (*Host, error) {
	clock := new(hostClock)
	config = rest.CopyConfig(config)
	config.Wrap(clock.wrap)
	config.Wrap(gateWrites)

	tenants, tenantsErr := tenant.NewHostClient(config)
	dependents, dependentsErr := dependent.NewHost(config)
	leases, leasesErr := coordinationv1client.NewForConfig(config)
	core, coreErr := corev1client.NewForConfig(config)
	admission, admissionErr := admissionv1client.NewForConfig(config)
	// All fail alike on a bad kubeconfig.
	if err := cmp.Or(tenantsErr, dependentsErr, leasesErr, coreErr, admissionErr); err != nil {
		return nil, err
	}
	return &Host{
		Tenants: tenants, Dependents: dependents,
		opts: opts, clock: clock, leases: leases, core: core, admission: admission, noted: sets.New[string](),
	}, nil
}

// Config returns the prober's config, or nil if that is not known. One that a
// dead leader has left is the best that there is.
func (h *Host) Config(leader Leader) *status.Config {
	return cmp.Or(h.opts.Config, leader.Report.Config)
}

// Now is the time by the API server's clock, once a request has been answered.
func (h *Host) Now() time.Time { return h.clock.now() }

// note says each thing once, however often a poll or a retry comes upon it.
func (h *Host) note(format string, args ...any) {
	line := terminal.Safe(fmt.Sprintf(format, args...))
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.noted.Has(line) {
		h.noted.Insert(line)
		fmt.Fprintln(h.opts.Notes, line)
	}
}
