package labtest

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
	"github.com/holdfast-k8s/holdfast/internal/lab/host"
)

// The kubelets' renewal interval and the node monitor's grace period. They are shorter
// than Kubernetes' defaults, with slack for a busy machine.
const (
	Renewal = 3 * time.Second
	Grace   = 20 * time.Second
)

// WidgetCRD defines a kind that has its count in an unusual place, and can be scaled only
// through its scale subresource.
const WidgetCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
      subresources: {scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size, labelSelectorPath: .status.selector}}
`

// A Rig is a test with a cluster. Its methods end the test if they fail, but for
// those that return a [Check] or an error.
type Rig struct {
	*testing.T
	Cluster *lab.Cluster
	// Host is Cluster as a host of control planes. Only StartHost sets it.
	Host *host.Host
	// Tenant is the cluster of Nodes, and may be Cluster. StartNodes sets these three.
	Tenant *lab.Cluster
	Nodes  lab.Nodes
	// Fleet is Nodes, with what only simulated ones can do.
	Fleet *fleet.Fleet
	// Namespace is the test's own in a shared cluster. Only InNamespace sets it.
	Namespace string
}

// Start returns a rig with a new cluster.
func Start(t *testing.T, opts lab.ClusterOptions) *Rig {
	t.Helper()
	return &Rig{T: t, Cluster: StartCluster(t, New(t), "cluster", opts)}
}

// StartHost returns a rig with a new host. start is [host.Start] or [host.StartLight].
func StartHost(t *testing.T, start func(context.Context, *lab.Lab, string) (*host.Host, error)) *Rig {
	t.Helper()
	l := New(t)
	defer AwaitCPU(t)()
	h, err := start(t.Context(), l, "host")
	Must(t, err)
	return &Rig{T: t, Cluster: h.Cluster, Host: h}
}

// StartCluster starts a cluster once a core is free.
func StartCluster(t testing.TB, l *lab.Lab, name string, opts lab.ClusterOptions) *lab.Cluster {
	t.Helper()
	defer AwaitCPU(t)()
	cluster, err := l.StartCluster(t.Context(), name, opts)
	Must(t, err)
	return cluster
}

// StartNodes makes a cluster the tenant, with nodes that renew every [Renewal].
func (r *Rig) StartNodes(tenant *lab.Cluster, opts fleet.Options) {
	r.Helper()
	opts.LeaseDurationSeconds = int32(4 * Renewal / time.Second)
	nodes, err := fleet.Start(r.Context(), tenant, opts)
	r.Must(err)
	r.Tenant, r.Nodes, r.Fleet = tenant, nodes, nodes
}

// CutAll cuts every node off from the API server.
func (r *Rig) CutAll() { r.Must(r.Nodes.Cut(r.Nodes.Names()...)) }

// HealAll undoes CutAll.
func (r *Rig) HealAll() { r.Must(r.Nodes.Heal(r.Nodes.Names()...)) }

// ProbeCredentials returns the prober's account in the tenant.
func (r *Rig) ProbeCredentials() lab.Credentials {
	r.Helper()
	credentials, err := host.ProbeCredentials(r.Context(), r.Tenant)
	r.Must(err)
	return credentials
}

// For returns the rig of a subtest, which shares the cluster.
func (r *Rig) For(t *testing.T) *Rig {
	sub := *r
	sub.T = t
	return &sub
}

// InNamespace is For, with a new namespace that is named like the subtest.
func (r *Rig) InNamespace(t *testing.T) *Rig {
	t.Helper()
	sub := r.For(t)
	sub.Namespace = strings.ToLower(strings.ReplaceAll(path.Base(t.Name()), "_", "-"))
	sub.Must(r.Cluster.EnsureNamespace(t.Context(), sub.Namespace))
	return sub
}

// Must ends the test if err is not nil.
func (r *Rig) Must(err error) {
	r.Helper()
	Must(r, err)
}

// Eventually waits until all the checks pass at once.
func (r *Rig) Eventually(what string, checks ...Check) {
	r.Helper()
	Eventually(r, what, All(checks...))
}

// Throughout requires the checks to pass for the next d.
func (r *Rig) Throughout(d time.Duration, what string, checks ...Check) {
	r.Helper()
	Throughout(r, d, what, All(checks...))
}

// Now requires the checks to pass at the first attempt.
func (r *Rig) Now(checks ...Check) {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), Patience)
	defer cancel()
	r.Must(All(checks...)(ctx))
}

// Apply formats YAML documents and applies them.
func (r *Rig) Apply(format string, args ...any) {
	r.Helper()
	r.Must(r.Cluster.Apply(r.Context(), fmt.Appendf(nil, format, args...)))
}

// ApplyFile applies the YAML documents in a file.
func (r *Rig) ApplyFile(path string) {
	r.Helper()
	r.Apply("%s", ReadFile(r, path))
}

// InstallCRDs applies what `holdfast crds` prints.
func (r *Rig) InstallCRDs() {
	r.Helper()
	r.Apply("%s", Run(r, "", Holdfast(r), "crds"))
}

// Get returns the JSON at a path of the API.
func (r *Rig) Get(ctx context.Context, path string) (string, error) {
	body, err := r.Cluster.Client.Discovery().RESTClient().Get().AbsPath(path).SetHeader("Accept", "application/json").DoRaw(ctx)
	return string(body), err
}

// FreeAddr returns a loopback address that no other test takes.
func (r *Rig) FreeAddr() netip.AddrPort {
	r.Helper()
	addr, err := r.Cluster.Lab().FreeAddr()
	r.Must(err)
	return addr
}

// WriteFile returns the path of a new temporary file.
func WriteFile[T string | []byte](t testing.TB, content T) string {
	t.Helper()
	file := t.TempDir() + "/file.yaml"
	Must(t, os.WriteFile(file, []byte(content), 0o600))
	return file
}

// ReadFile returns the text in a file.
func ReadFile(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	Must(t, err)
	return string(data)
}
