package command

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/drill"
	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
	"github.com/holdfast-k8s/holdfast/internal/lab/realnodes"
)

func newDrillCommand() *cobra.Command {
	var opts drill.Options
	var realNodes bool
	var binaries string
	run := runDemo(func(ctx context.Context, l *lab.Lab, out io.Writer) (err error) {
		if binaries != "" {
			if l.Binaries, err = filepath.Abs(binaries); err != nil {
				return err
			}
		}
		return drill.Run(ctx, l, opts, out)
	})
	cmd := &cobra.Command{
		Use:   "drill",
		Short: "Run all parts together under random faults",
		Long: `Runs the sentinel, and two replicas of every other part, while nodes are cut off, die and
reboot, API servers are restarted, leaders killed, tokens rotated, routes changed and rate
limits retuned.

It exits 0 only if working endpoints stayed, dead ones went in time, nothing was scaled
down without cause or left of a hold, and goroutines and memory stayed flat. Run it in
the checkout, on a Linux that allows "unshare -rn".`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if opts.Duration <= 0 {
				return fmt.Errorf("--duration must be positive, got %v", opts.Duration)
			}
			if !cmd.Flags().Changed("seed") {
				opts.Seed = uint64(rand.Uint32())
			}
			opts.Nodes = fleet.Simulated
			if realNodes {
				opts.Nodes = realnodes.Real
			}
			return inNamespace(cmd, realNodes, nil, func() error { return run(cmd, args) })
		},
	}
	cmd.Flags().DurationVar(&opts.Duration, "duration", 10*time.Minute, "how long new faults begin; the start and the last recoveries take some minutes more")
	cmd.Flags().Uint64Var(&opts.Seed, "seed", 0, "settles the sequence of each kind of fault (default: a random one, which is printed)")
	cmd.Flags().BoolVar(&realNodes, "real", false, "run real nodes; it needs root, and .ci/install-programs")
	cmd.Flags().StringVar(&binaries, "binaries", "", "run holdfast and holdfast-controller-manager from this `DIR`, such as builds with -race")
	return cmd
}
