package cli

import (
	"cmp"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// stockFlagNames are the stock recommender's names for flags that holdfast's other
// commands have too.
var stockFlagNames = map[string]string{
	"address":                         "metrics-bind-addr",
	"leader-elect":                    "enable-leader-election",
	"leader-elect-resource-namespace": "leader-election-namespace",
	"prometheus-address":              "prometheus",
	"prometheus-bearer-token-file":    "prometheus-token-file",
	"prometheus-query-timeout":        "prometheus-timeout",
}

// stockDefaults run the recommender as the stock one runs without flags.
var stockDefaults = []string{
	"recommender", "--recommender-name=default", "--address=:8942", "--health-bind-addr=0",
	"--leader-elect=false", "--leader-elect-resource-name=vpa-recommender-lease", "--leader-elect-resource-namespace=kube-system",
}

// acceptStockFlags has the recommender take those that the stock one's manifests pass.
func acceptStockFlags(flags *pflag.FlagSet) {
	flags.FuncP("v", "v", "log `verbosity`, as --zap-log-level", func(text string) error {
		verbosity, err := strconv.ParseUint(text, 10, 7)
		switch {
		case err != nil:
			return err
		case verbosity == 0:
			return flags.Set("zap-log-level", "info")
		}
		return flags.Set("zap-log-level", text)
	})
	flags.String("stderrthreshold", "", "has no effect: the whole log goes to standard error")
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(cmp.Or(stockFlagNames[name], name))
	})
}

// inPlaceOfStock adds the command to the arguments of a manifest that was written for the stock
// recommender, whose image is that one program. Such arguments name no command and begin
// with a flag of the recommender, or there are none and holdfast is the pod's entrypoint.
func inPlaceOfStock(root *cobra.Command, args []string, entrypoint bool) []string {
	stock := len(args) == 0 && entrypoint
	if len(args) > 0 && strings.HasPrefix(args[0], "-") {
		recommender, _, _ := root.Find(stockDefaults[:1]) // It is there.
		name, _, _ := strings.Cut(strings.TrimLeft(args[0], "-"), "=")
		namesCommand := slices.ContainsFunc(root.Commands(), func(c *cobra.Command) bool { return slices.Contains(args, c.Name()) })
		stock = recommender.Flags().Lookup(name) != nil && !namesCommand && !slices.Equal(args, []string{"-v"}) // which prints the version
	}
	if stock {
		return slices.Concat(stockDefaults, args)
	}
	return args
}

// isEntrypoint is false for a command that somebody runs in a pod with kubectl exec.
func isEntrypoint() bool { return os.Getpid() == 1 && os.Getenv("KUBERNETES_SERVICE_HOST") != "" }
