// Package enrol is what holdfast enrol does: it gives the prober an account in a tenant, and
// stores that in the host. The admin's own credentials are stored nowhere.
package enrol

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	appsv1client "k8s.io/client-go/kubernetes/typed/apps/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"

	"github.com/holdfast-k8s/holdfast/internal/cli/admin"
	"github.com/holdfast-k8s/holdfast/internal/cli/terminal"
	"github.com/holdfast-k8s/holdfast/internal/prober/status"
	"github.com/holdfast-k8s/holdfast/internal/prober/tenant"
)

// retryWithin is how soon a blind prober has tried a new kubeconfig, and reported that.
const retryWithin = 15 * time.Second

// Server-side, or the token would be copied into an annotation.
var applyOptions = metav1.ApplyOptions{FieldManager: "holdfast-enrol", Force: true}

// Options say what is to be enrolled.
type Options struct {
	Tenant types.NamespacedName
	// Admin reaches the tenant, with permission to grant what the prober needs.
	Admin *rest.Config
	// Server and ServerName are where the prober reaches it. Empty means as before, or as Admin does.
	Server, ServerName string
	// Grace is the tenant's node monitor grace period. Zero means that it is to be read.
	Grace time.Duration
	// Timeout bounds the wait for the token, and that for the prober.
	Timeout time.Duration
	// Notes takes warnings and progress, a line at a time.
	Notes io.Writer
}

// An Enrolment is one that has been planned.
type Enrolment struct {
	Options
	server clientcmdapi.Cluster
	// kept is the earlier enrolment's cluster if its server stays, and otherwise nil.
	kept *clientcmdapi.Cluster

	host          *admin.Host
	hostSecrets   corev1client.SecretInterface
	hostApps      appsv1client.DeploymentsGetter
	tenantCore    corev1client.CoreV1Interface
	tenantObjects dynamic.Interface
}

// Plan reads both clusters, and writes nothing.
func Plan(ctx context.Context, cluster *rest.Config, host *admin.Host, opts Options) (*Enrolment, error) {
	opts.Admin = rest.CopyConfig(opts.Admin)
	hostCore, hostCoreErr := corev1client.NewForConfig(cluster)
	hostApps, hostAppsErr := appsv1client.NewForConfig(cluster)
	tenantCore, tenantCoreErr := corev1client.NewForConfig(opts.Admin)
	tenantObjects, tenantObjectsErr := dynamic.NewForConfig(opts.Admin)
	if err := cmp.Or(hostCoreErr, hostAppsErr, tenantCoreErr, tenantObjectsErr, rest.LoadTLSFiles(opts.Admin)); err != nil {
		return nil, err
	}
	e := &Enrolment{
		Options: opts, host: host, hostSecrets: hostCore.Secrets(opts.Tenant.Namespace), hostApps: hostApps,
		tenantCore: tenantCore, tenantObjects: tenantObjects,
	}

	enrolled, err := host.Tenants.List(ctx, e.Tenant.Namespace, "")
	if err != nil {
		return nil, fmt.Errorf("cannot list the host's tenants: %w", err)
	}
	if slices.ContainsFunc(enrolled, tenant.Tenant.Gardener) {
		return nil, fmt.Errorf("the namespace %s is a Gardener Shoot's, which needs no enrolling", e.Tenant.Namespace)
	}
	for _, t := range enrolled {
		if t.Name == e.Tenant.Name && t.Secret.Name != e.secretName() {
			e.note("Warning: the prober goes on using the older Secret %s until you run: kubectl -n %s label secret %[1]s %[3]s-", t.Secret.Name, t.Namespace, tenant.Label)
		}
	}
	earlier, err := e.hostSecrets.Get(ctx, e.secretName(), metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	if err == nil && earlier.Labels[tenant.Label] != e.Tenant.Name {
		return nil, fmt.Errorf("the Secret %s/%s exists, and does not enrol this tenant; delete it, or choose another name", earlier.Namespace, earlier.Name)
	}
	e.chooseServer(earlier)
	if err := e.checkAuthority(e.Admin.CAData); err != nil {
		return nil, err
	}
	if err := e.checkAccount(ctx); err != nil {
		return nil, err
	}
	e.chooseGrace(ctx, earlier)
	return e, ctx.Err()
}

// Print writes the manifests that Apply would apply, without a credential. The host's Secret is
// a comment: if it were applied, it would replace a working token.
func (e *Enrolment) Print(out io.Writer) error {
	secret, err := e.secret("TOKEN", nil)
	if err != nil {
		return err
	}
	secret.WithStringData(map[string]string{kubeconfigKey: string(secret.Data[kubeconfigKey])}).Data = nil
	text, err := yaml.Marshal(secret)
	if err == nil {
		comment := strings.ReplaceAll("\n"+strings.TrimSpace(string(text)), "\n", "\n#   ")
		_, err = fmt.Fprintf(out, "# In the tenant.\n%s\n# In the host. TOKEN stands for the account's, and its ca.crt is added to the kubeconfig.%s\n", accountManifests, comment)
	}
	return err
}

// Apply enrols the tenant. It is safe to run again, also after a failure.
func (e *Enrolment) Apply(ctx context.Context) error {
	// A host that would refuse the Secret must not leave an account in the tenant.
	rehearsal := applyOptions
	rehearsal.DryRun = []string{metav1.DryRunAll}
	if err := e.store(ctx, "", nil, rehearsal); err != nil {
		return err
	}
	if err := e.applyAccount(ctx); err != nil {
		return err
	}
	token, ca, err := e.awaitToken(ctx)
	if err == nil { // The admin's kubeconfig need not have shown it.
		err = e.checkAuthority(ca)
	}
	if err == nil {
		err = e.store(ctx, token, ca, applyOptions)
	}
	if err == nil {
		e.note("%s is enrolled by the Secret %s.", e.Tenant, e.secretName())
	}
	return err
}

func (e *Enrolment) store(ctx context.Context, token string, ca []byte, options metav1.ApplyOptions) error {
	secret, err := e.secret(token, ca)
	if err == nil {
		_, err = e.hostSecrets.Apply(ctx, secret, options)
	}
	if err != nil {
		return fmt.Errorf("cannot store the Secret %s in the host: %w", e.secretName(), err)
	}
	return nil
}

// AwaitProber returns when the prober has probed the tenant, or is not going to in time.
func (e *Enrolment) AwaitProber(ctx context.Context) {
	began, noted := time.Now(), false
	_ = wait.PollUntilContextTimeout(ctx, time.Second, e.Timeout, true, func(ctx context.Context) (bool, error) { // doctor says what is wrong
		leader := e.host.Leader(ctx)
		view, reported := leader.View(e.Tenant)
		pending := !reported || view.State == status.StateWaiting || view.State == status.StateBlind && time.Since(began) < retryWithin
		done := !pending || leader.State != admin.Acting || !tenant.Namespaces(leader.Report.Namespaces).Has(e.Tenant.Namespace)
		if !done && !noted {
			noted = true
			e.note("Waiting for the prober's first probe, which follows its initialDelay.")
		}
		return done, nil
	})
}

func (e *Enrolment) note(format string, args ...any) {
	fmt.Fprintln(e.Notes, terminal.Safe(fmt.Sprintf(format, args...)))
}
