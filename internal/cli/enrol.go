package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/holdfast-k8s/holdfast/internal/cli/admin"
	"github.com/holdfast-k8s/holdfast/internal/cli/doctor"
	"github.com/holdfast-k8s/holdfast/internal/cli/enrol"
)

type enrolFlags struct {
	adminFlags
	opts                            enrol.Options
	tenantKubeconfig, tenantContext string
	dryRun                          bool
}

func newEnrolCommand() *cobra.Command {
	var f enrolFlags
	cmd := &cobra.Command{
		Use:     "enrol NAMESPACE/NAME {--tenant-kubeconfig FILE | --tenant-context CONTEXT}",
		Aliases: []string{"enroll"},
		Short:   "Have the prober protect a tenant",
		Long: `Creates an account in the tenant that may only list what the prober reads, and stores its
token in the host's Secret holdfast-NAME, with the grace of the tenant's controller manager.
The tenant's admin kubeconfig is not stored. It is safe to run again.

It then runs holdfast doctor for the tenant, and exits as that does: with 2 or 3, the tenant
is enrolled, but there are findings.`,
		Args:    cobra.ExactArgs(1),
		PreRunE: func(_ *cobra.Command, args []string) error { return f.complete(args[0]) },
	}
	flags := cmd.Flags()
	flags.StringVarP(&f.namespace, "namespace", "n", "", "the tenant's namespace in the host, if it is not given with the name (default: the context's)")
	flags.StringVar(&f.tenantKubeconfig, "tenant-kubeconfig", "", "an admin's kubeconfig of the tenant (default: the host's file, with --tenant-context)")
	flags.StringVar(&f.tenantContext, "tenant-context", "", "the tenant's context in that kubeconfig")
	flags.StringVar(&f.opts.Server, "tenant-server", "", "the `URL` at which the prober reaches the tenant, not through the kubelets' load balancer (default: as before, or the kubeconfig's)")
	flags.StringVar(&f.opts.ServerName, "tenant-tls-server-name", "", "the name in that server's certificate (default: the URL's host)")
	flags.DurationVar(&f.opts.Grace, "grace", 0, "the tenant's --node-monitor-grace-period (default: read from its controller manager)")
	flags.DurationVar(&f.opts.Timeout, "timeout", time.Minute, "bounds the wait for the token, and that for the prober's first probe")
	flags.BoolVar(&f.dryRun, "dry-run", false, "print the tenant's manifests, and the host's Secret as a comment without the token; change nothing")
	f.attach(cmd, func(ctx context.Context, s session) error {
		f.opts.Notes = cmd.ErrOrStderr()
		e, err := enrol.Plan(ctx, s.cluster, s.host, f.opts)
		if err != nil {
			return err
		} else if f.dryRun {
			return e.Print(cmd.OutOrStdout())
		} else if err := e.Apply(ctx); err != nil {
			return err
		}
		e.AwaitProber(ctx)
		findings, err := doctor.Run(ctx, s.cluster, s.host, doctor.Options{
			Selection: admin.Selection{Names: []string{e.Tenant.String()}}, Problems: s.problems, ProberNamespace: f.proberNamespace,
		})
		if err != nil {
			return err
		}
		return reportFindings(cmd.OutOrStdout(), f.output, findings)
	})
	return cmd
}

// complete checks the flags, and fills in the options that follow from them.
func (f *enrolFlags) complete(arg string) (err error) {
	id := &f.opts.Tenant
	var qualified bool
	if id.Namespace, id.Name, qualified = strings.Cut(arg, "/"); !qualified {
		id.Namespace, id.Name = cmp.Or(f.namespace, f.contextNamespace()), arg
	}
	server, urlErr := url.Parse(f.opts.Server)
	switch {
	case len(validation.IsDNS1123Label(id.Namespace)) > 0:
		return fmt.Errorf("%q is no namespace for the tenant in the host; give NAMESPACE/NAME, or -n", id.Namespace)
	case f.namespace != "" && f.namespace != id.Namespace:
		return fmt.Errorf("-n is %s, but the tenant is given in %s", f.namespace, id.Namespace)
	case len(validation.IsDNS1123Subdomain(id.Name))+len(validation.IsValidLabelValue(id.Name)) > 0:
		return fmt.Errorf("%q cannot be a tenant's name, which has at most 63 lower-case letters, digits, dashes and dots", id.Name)
	case f.opts.Server != "" && (urlErr != nil || server.Scheme != "https" || server.Host == ""):
		return fmt.Errorf("--tenant-server is %q, not a URL such as https://host:6443", f.opts.Server)
	case f.opts.Grace < 0 || f.opts.Timeout <= 0:
		return errors.New("--grace and --timeout must be more than 0")
	case f.tenantKubeconfig == "" && f.tenantContext == "":
		return errors.New("say how to reach the tenant: pass --tenant-kubeconfig, or --tenant-context")
	case f.dryRun && f.output == "json":
		return errors.New("--dry-run prints YAML only")
	}

	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = cmp.Or(f.tenantKubeconfig, f.kubeconfig)
	kubeconfig, err := rules.Load()
	if err == nil { // Not deferred, which in a pod would take the host for the tenant.
		f.opts.Admin, err = clientcmd.NewNonInteractiveClientConfig(*kubeconfig, f.tenantContext, &clientcmd.ConfigOverrides{}, rules).ClientConfig()
	}
	if err != nil {
		return fmt.Errorf("cannot load the tenant's kubeconfig: %w", err)
	}
	f.opts.Admin.QPS, f.opts.Admin.Burst, f.opts.Admin.Timeout = adminQPS, adminBurst, f.requestTimeout
	return nil
}
