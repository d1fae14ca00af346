package realnodes

import (
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

// The demo has a time limit, so this test does not run beside others.
func TestRealDemo(t *testing.T) {
	labtest.NeedNamespace(t)
	cmd := exec.CommandContext(t.Context(), labtest.HoldfastLab(t), "demo", "real")
	scratch := t.TempDir()
	cmd.Env = append(os.Environ(), "TMPDIR="+scratch)
	out, err := cmd.CombinedOutput()
	t.Logf("the demo printed:\n%s", out)
	labtest.Must(t, err)

	story := regexp.MustCompile(`(?s)CUT: for 1m15s, 3 of the 4 workers.*HoldStarted.*HEAL.*HoldEnded.*` +
		`First node marked, after the cut +never +\d+s\s+` +
		`Fewest Ready nodes +5 of 5 +2 of 5\s+` +
		`Fewest ready endpoints +3 of 3 +0 of 3\s+` +
		`Ready nodes at the end +5 of 5 +5 of 5\s+` +
		`Failed requests +0 of [1-9]\d{3} +[1-9]\d* of`)
	if !story.Match(out) {
		t.Errorf("it did not print %s", story)
	}
	if left, err := os.ReadDir(scratch); err != nil || len(left) > 0 {
		t.Errorf("it left %v behind (%v)", left, err)
	}
}
