package cli

import (
	"slices"
	"strings"
	"testing"
)

func TestOnlyAStockManifestRunsTheRecommenderUnasked(t *testing.T) {
	for _, test := range []struct {
		args             string
		entrypoint, runs bool
	}{
		{"", true, true},
		{"", false, false},
		{"--stderrthreshold=info --v=4", true, true},
		{"-v 4", true, true},
		{"-v", true, false},
		{"--version", true, false},
		{"--help", true, false},
		{"--kubeconfig file status", false, false},
		{"recommender --v=4", true, false},
	} {
		args := strings.Fields(test.args)
		want := args
		if test.runs {
			want = slices.Concat(stockDefaults, args)
		}
		if got := inPlaceOfStock(NewCommand(), args, test.entrypoint); !slices.Equal(got, want) {
			t.Errorf("%+v gives %q", test, got)
		}
	}
}
