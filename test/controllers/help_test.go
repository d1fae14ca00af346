package controllers

import (
	"os/exec"
	"regexp"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

func TestHelpListsEveryStockFlag(t *testing.T) {
	t.Parallel()
	want := listedFlags(t, labtest.HoldfastLab(t), string(lab.ControllerManager), "--help")
	if !want.HasAll("--controllers", "--v") {
		t.Fatalf("cannot read the stock help: found only %v", sets.List(want))
	}
	got := listedFlags(t, labtest.HoldfastControllerManager(t), "--help")
	if missing := want.Difference(got); missing.Len() > 0 {
		t.Errorf("--help lacks %v", sets.List(missing))
	}
}

var flagEntry = regexp.MustCompile(`(?m)^ {2}(?:-\w, | {4})(--[\w-]+)`)

func listedFlags(t *testing.T, binary string, args ...string) sets.Set[string] {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), binary, args...)
	// A component of the lab exits when its input ends.
	_, err := cmd.StdinPipe()
	labtest.Must(t, err)
	help, err := cmd.Output()
	labtest.Must(t, err)
	return captures(flagEntry, string(help))
}
