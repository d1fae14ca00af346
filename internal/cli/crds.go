package cli

import (
	"github.com/spf13/cobra"

	"github.com/holdfast-k8s/holdfast/api"
)

func newCRDsCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "crds",
		Short:   "Print the CustomResourceDefinitions of holdfast's own kinds",
		Example: "  holdfast crds | kubectl apply --server-side -f -",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return api.WriteCRDs(cmd.OutOrStdout()) },
	}
}
