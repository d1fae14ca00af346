package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"github.com/holdfast-k8s/holdfast/internal/cli/admin"
	"github.com/holdfast-k8s/holdfast/internal/cli/terminal"
	"github.com/holdfast-k8s/holdfast/internal/daemon"
	"github.com/holdfast-k8s/holdfast/internal/daemon/configfile"
	"github.com/holdfast-k8s/holdfast/internal/prober"
)

const (
	// An operator's command is brief, and may have a thousand tenants to see to.
	adminQPS   = 200
	adminBurst = 400
)

// adminFlags are the flags that the operator's commands share. Where
// kubectl has one, it means the same.
type adminFlags struct {
	kubeconfig, context string
	requestTimeout      time.Duration
	namespace, selector string
	allNamespaces       bool
	output              string
	proberNamespace     string
	configFile          string

	// These are only for the commands that see all three kinds of hold.
	contexts       []string
	allContexts    bool
	leaseNamespace string
	yes            bool
	// moreFormats are what --output takes besides json and yaml.
	moreFormats []string
}

// session is what those flags come to.
type session struct {
	context   string // as it was given
	cluster   *rest.Config
	host      *admin.Host
	selection admin.Selection
	problems  configfile.Problems // of the config file
}

// attach makes cmd a command that does run in a host.
func (f *adminFlags) attach(cmd *cobra.Command, run func(context.Context, session) error) {
	f.register(cmd, func(ctx context.Context, names []string) error {
		s, err := f.open(names, cmd.ErrOrStderr())
		if err != nil {
			return err
		}
		return run(ctx, s)
	})
}

// attachAll is for a command that sees all three kinds of hold, in any number of contexts.
func (f *adminFlags) attachAll(cmd *cobra.Command, run func(ctx context.Context, names []string) error) {
	f.register(cmd, run)
	f.takeContexts(cmd)
	cmd.Flags().StringVar(&f.leaseNamespace, "lease-namespace", "", "namespace of the controller manager's or the sentinel's election Lease (default: wherever it is)")
}

func (f *adminFlags) register(cmd *cobra.Command, run func(ctx context.Context, names []string) error) {
	flags := cmd.Flags()
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "kubeconfig of the host cluster (default: $KUBECONFIG, or ~/.kube/config)")
	flags.StringVar(&f.context, "context", "", "the kubeconfig's context to use")
	flags.DurationVar(&f.requestTimeout, "request-timeout", 30*time.Second, "bounds each request to the host, or 0 for no limit")
	flags.StringVarP(&f.output, "output", "o", "", f.formatChoice()+" (default: text)")
	flags.StringVar(&f.proberNamespace, "prober-namespace", "", "namespace of the prober's election Lease (default: wherever it is)")
	flags.StringVar(&f.configFile, "config-file", "", "the prober's config (default: the one that the prober reports)")

	utilruntime.Must(errors.Join(
		cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(f.formats(), cobra.ShellCompDirectiveNoFileComp)),
		cmd.RegisterFlagCompletionFunc("context", f.completeContexts),
	))

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, stop := daemon.UntilSignal(cmd.Context())
		defer stop()
		if err := run(ctx, args); err != nil { // it may quote the cluster
			return exitError{terminal.Safe(err.Error()), exitCode(err)}
		}
		return nil
	}
}

// takeTenants lets cmd be told which tenants it is about.
func (f *adminFlags) takeTenants(cmd *cobra.Command) {
	f.takeNamespace(cmd)
	cmd.Flags().StringVarP(&f.selector, "selector", "l", "", "the tenants whose Secret, or Gardener Cluster, has these labels")
}

func (f *adminFlags) takeNamespace(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVarP(&f.namespace, "namespace", "n", "", "the tenants' namespace (default: the context's, or all if it has none)")
	flags.BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "the tenants of all namespaces")
	cmd.ValidArgsFunction = f.completeTenants
	utilruntime.Must(cmd.RegisterFlagCompletionFunc("namespace", f.completeNamespaces))
}

func (f *adminFlags) loader() clientcmd.ClientConfig {
	return kubeconfigLoader(f.kubeconfig, f.context)
}

// kubeconfigLoader finds a cluster as kubectl does. Either argument may be empty.
func kubeconfigLoader(path, context string) clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = path
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: context})
}

func (f *adminFlags) formats() []string { return append([]string{"json", "yaml"}, f.moreFormats...) }

func (f *adminFlags) formatChoice() string {
	formats := f.formats()
	return strings.Join(formats[:len(formats)-1], ", ") + " or " + formats[len(formats)-1]
}

func (f *adminFlags) checkOutput() error {
	if f.output != "" && !slices.Contains(f.formats(), f.output) {
		return fmt.Errorf("--output must be %s, not %q", f.formatChoice(), f.output)
	}
	return nil
}

func (f *adminFlags) checkArguments(names []string) (admin.Selection, error) {
	if err := f.checkOutput(); err != nil {
		return admin.Selection{}, err
	}
	return f.selection(names)
}

// prefix starts a line about one of several contexts.
func (f *adminFlags) prefix(context string) string {
	if !f.several() {
		return ""
	}
	return terminal.Safe(context) + ": "
}

// withContext returns a row of a table, which for several contexts has one more cell.
func (f *adminFlags) withContext(context string, cells ...string) []string {
	if !f.several() {
		return cells
	}
	return append([]string{context}, cells...)
}

// openIn is open for one of several contexts, which may be opened at once.
func (f *adminFlags) openIn(name string, names []string, c *console) (session, error) {
	one, notes := *f, c.notes(f.prefix(name))
	one.context = name
	opts := admin.Options{Notes: notes}
	if !f.yes {
		opts.Confirm = func(ctx context.Context, warn func()) bool { return c.confirm(ctx, notes, warn) }
	}
	return one.openWith(names, opts)
}

func (f *adminFlags) open(names []string, notes io.Writer) (session, error) {
	return f.openWith(names, admin.Options{Notes: notes})
}

func (f *adminFlags) openWith(names []string, opts admin.Options) (s session, err error) {
	if s.selection, err = f.checkArguments(names); err != nil {
		return s, err
	}
	s.context, opts.ProberNamespace, opts.LeaseNamespace = f.context, f.proberNamespace, f.leaseNamespace
	if f.kubeconfig != "" {
		opts.Flags = append(opts.Flags, "--kubeconfig", f.kubeconfig)
	}
	if f.context != "" {
		opts.Flags = append(opts.Flags, "--context", f.context)
	}
	if f.configFile != "" {
		var cfg prober.Config
		if cfg, s.problems, err = prober.LoadConfig(f.configFile); err != nil {
			return s, err
		}
		if i := slices.IndexFunc(s.problems, func(p configfile.Problem) bool { return p.Fatal }); i >= 0 {
			return s, fmt.Errorf("%s: %s", f.configFile, s.problems[i])
		}
		opts.Config = cfg.Public()
	}

	if s.cluster, err = f.loader().ClientConfig(); clientcmd.IsEmptyConfig(err) {
		return s, errors.New("no cluster to connect to: pass --kubeconfig, or set $KUBECONFIG")
	} else if err != nil {
		return s, fmt.Errorf("cannot load the kubeconfig: %w", err)
	}
	s.cluster.QPS, s.cluster.Burst, s.cluster.Timeout = adminQPS, adminBurst, f.requestTimeout
	s.host, err = admin.NewHost(s.cluster, opts)
	return s, err
}

func (f *adminFlags) selection(names []string) (s admin.Selection, err error) {
	s.Names = names
	for _, name := range names {
		if parts := strings.Split(name, "/"); len(parts) > 2 || slices.Contains(parts, "") {
			return s, fmt.Errorf("%q is not a tenant's NAME or NAMESPACE/NAME", name)
		}
	}
	if f.selector != "" {
		if len(names) > 0 {
			return s, errors.New("give either tenants or a selector, not both")
		}
		if s.Labels, err = labels.Parse(f.selector); err != nil {
			return s, fmt.Errorf("--selector: %w", err)
		} else if s.Labels.Empty() { // it would select every tenant
			return s, errors.New("--selector is empty")
		}
	}
	// A namespace that only the context has must not hide the cluster's own hold.
	s.Cluster, s.Lenient = f.selector == "" && (f.namespace == "" || f.allNamespaces), f.several()
	if !f.allNamespaces {
		s.Namespace = cmp.Or(f.namespace, f.contextNamespace())
	}
	return s, nil
}

// contextNamespace is empty where kubectl would take "default": tenants are
// spread over namespaces, and seldom in that one.
func (f *adminFlags) contextNamespace() string {
	raw, _ := f.loader().RawConfig() // loading the cluster reports the error
	if current := raw.Contexts[cmp.Or(f.context, raw.CurrentContext)]; current != nil {
		return current.Namespace
	}
	return ""
}

// printAs writes a value in a format that --output has named.
func printAs[T any](out io.Writer, format string, value T) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if text = append(text, '\n'); err == nil && format == "yaml" {
		text, err = yaml.JSONToYAML(text)
	}
	if err == nil {
		_, err = out.Write(text)
	}
	return err
}

// noTenants is kubectl's remark on an empty list.
func noTenants(selection admin.Selection) string {
	if selection.Namespace != "" {
		return fmt.Sprintf("No tenants found in the namespace %s; -A looks in all.", selection.Namespace)
	}
	return "No tenants found."
}
