// Package controllermanager runs Kubernetes' own controllers, with a hold around
// the one that marks nodes.
//
// Upstream's run loop has no place to add to a controller, so this package has
// its own. It is the only one in holdfast-controller-manager that imports
// k8s.io/kubernetes, and test/controllermanager/upstream_test.go fails when an upgrade changes the
// code that it stands in for. It is tested through the binary.
package controllermanager

import (
	"cmp"
	"context"
	"fmt"
	_ "time/tzdata" // CronJobs name time zones, and an image has no database of them.

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apiserver/pkg/server"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/rest"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/component-base/cli/globalflag"
	"k8s.io/component-base/compatibility"
	"k8s.io/component-base/logs"
	logsapi "k8s.io/component-base/logs/api/v1"
	_ "k8s.io/component-base/logs/json/register"          // --logging-format=json
	_ "k8s.io/component-base/metrics/prometheus/clientgo" // client-go's metrics
	_ "k8s.io/component-base/metrics/prometheus/version"  // kubernetes_build_info
	"k8s.io/component-base/term"
	"k8s.io/component-base/version"
	"k8s.io/component-base/version/verflag"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/cmd/kube-controller-manager/app"
	"k8s.io/kubernetes/cmd/kube-controller-manager/app/options"

	"github.com/holdfast-k8s/holdfast/internal/controllermanager/compat"
	"github.com/holdfast-k8s/holdfast/internal/daemon/buildinfo"
	_ "github.com/holdfast-k8s/holdfast/internal/kube/kubeversion" // what version.Get reports
)

// component is the name by which the cluster knows this process.
const component = "kube-controller-manager"

// NewCommand returns the command for args. It can run once in a process.
func NewCommand(args []string) *cobra.Command {
	cmd := &cobra.Command{
		Use: "holdfast-controller-manager",
		Long: `holdfast-controller-manager is kube-controller-manager, with all its controllers and
flags. When most kubelets stop renewing their leases at once, it holds: their nodes and
pods stay Ready, and everything else goes on.`,
		Args: func(_ *cobra.Command, args []string) error {
			for _, arg := range args {
				if arg != "" { // templated manifests leave empty ones
					return fmt.Errorf("unexpected argument %q", arg)
				}
			}
			return nil
		},
		SilenceUsage: true,
	}
	cmd.SetArgs(args)
	upstream, err := options.NewKubeControllerManagerOptions()
	if err != nil {
		panic(err) // it reads nothing but compiled-in defaults
	}

	var hold holdFlags
	sections := upstream.Flags(app.KnownControllers(), app.ControllersDisabledByDefault(), app.ControllerAliases())
	upstream.ParsedFlags = &sections
	hold.register(sections.FlagSet("hold"))
	verflag.AddFlags(sections.FlagSet("global"))
	globalflag.AddGlobalFlags(sections.FlagSet("global"), cmd.Name(), logs.SkipLoggingConfigurationFlags())
	for _, section := range sections.FlagSets {
		cmd.Flags().AddFlagSet(section)
	}
	width, _, _ := term.TerminalSize(cmd.OutOrStdout())
	cliflag.SetUsageAndHelpFunc(cmd, sections, width)
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return cmp.Or(compat.RefuseRemovedFlags(args), err)
	})

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		switch cmd.Flags().Lookup("version").Value.String() {
		case string(verflag.VersionTrue):
			fmt.Fprintf(cmd.OutOrStdout(), "holdfast %s, Kubernetes %s\n", buildinfo.Version(), version.Get())
			return nil
		case string(verflag.VersionRaw):
			fmt.Fprintf(cmd.OutOrStdout(), "holdfast %s, Kubernetes %#v\n", buildinfo.Version(), version.Get())
			return nil
		}
		if err := hold.validate(); err != nil {
			return err
		}
		if upstream.Generic.Controllers, err = compat.Controllers(upstream.Generic.Controllers); err != nil {
			return err
		}
		return start(cmd.Context(), cmd.Flags(), upstream, hold)
	}
	return cmd
}

// start settles the version, then the feature gates, then logging, since each
// depends on the one before.
func start(ctx context.Context, flags *pflag.FlagSet, upstream *options.KubeControllerManagerOptions, hold holdFlags) error {
	// The garbage collector watches every API, the deprecated ones too.
	rest.SetDefaultWarningHandler(rest.NoWarnings{})
	globals := upstream.ComponentGlobalsRegistry
	versions := globals.EffectiveVersionFor(compatibility.DefaultKubeComponent)

	var emulation compat.Emulation
	if !flags.Changed("emulated-version") {
		info, err := serverVersion(ctx, upstream)
		if err != nil {
			return err
		}
		if emulation, err = compat.Emulate(info, versions.BinaryVersion()); err != nil {
			return err
		}
		if err := flags.Set("emulated-version", emulation.Version); err != nil {
			return err
		}
	}
	if err := globals.Set(); err != nil {
		return err
	}
	if err := logsapi.ValidateAndApply(upstream.Logs, utilfeature.DefaultFeatureGate); err != nil {
		return err
	}
	cliflag.PrintFlags(flags)
	klog.FromContext(ctx).Info("Starting", "holdfast", buildinfo.Version(), "version", version.Get(), "emulatedVersion", versions.EmulationVersion().String())
	if emulation.Behind {
		klog.FromContext(ctx).Info("The API server is one minor version newer than this build. That is supported, but the next upgrade needs a newer build")
	}

	config, err := upstream.Config(ctx, app.KnownControllers(), app.ControllersDisabledByDefault(), app.ControllerAliases())
	if err != nil {
		return err
	}
	utilfeature.DefaultMutableFeatureGate.AddMetrics()
	globals.AddMetrics()

	// Without this gate, SIGTERM ends the process at once and the Lease expires.
	// Events keep the first context, so that they are still sent while stopping.
	if releasesOnExit() {
		ctx = server.SetupSignalContext()
	}
	return run(ctx, config.Complete(), hold, tunedLog(upstream.Logs))
}
