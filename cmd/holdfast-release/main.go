// Command holdfast-release builds the archives, image and chart of a release.
package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/holdfast-k8s/holdfast/internal/dist"
)

func main() {
	opts := dist.Options{Source: "."}
	cmd := &cobra.Command{
		Use:   "holdfast-release VERSION",
		Short: "Build the archives, image and chart of a release, from the checkout in the working directory",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			cmd.SilenceUsage = true
			opts.Version, opts.Progress = args[0], cmd.ErrOrStderr()
			if opts.Quick {
				opts.Platforms = []string{dist.ThisPlatform}
			}
			return dist.Make(cmd.Context(), opts)
		},
	}
	cmd.Flags().StringVarP(&opts.Output, "output", "o", "dist", "the directory for the files")
	cmd.Flags().StringSliceVar(&opts.Platforms, "platforms", []string{"linux/amd64", "linux/arm64", "darwin/arm64"}, "what to build for")
	cmd.Flags().BoolVar(&opts.Quick, "quick", false, "for trying a change: build for this Linux machine only, from what Go has compiled already")
	cmd.MarkFlagsMutuallyExclusive("platforms", "quick")
	if cmd.Execute() != nil {
		os.Exit(1)
	}
}
