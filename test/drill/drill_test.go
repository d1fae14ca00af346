package drill

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/netns"
)

func TestDrill(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), labtest.HoldfastLab(t), "drill", "--duration=1m", "--seed=1")
	scratch := t.TempDir()
	cmd.Env = append(os.Environ(), "TMPDIR="+scratch)
	out, err := cmd.CombinedOutput()
	if strings.Contains(string(out), netns.ErrUnavailable.Error()) && os.Getenv("CI") == "" {
		t.Skipf("needs what `unshare -rn` does: %s", out)
	}
	t.Logf("the drill printed:\n%s", out)
	logs, _ := filepath.Glob(filepath.Join(scratch, "*", "logs", "*holdfast*.log")) // kept after a failure
	for _, path := range logs {
		t.Logf("%s ends:\n%s", filepath.Base(path), lab.Tail(path, 15))
	}
	labtest.Must(t, err)

	for _, counted := range []string{"healed", "restarted", "terminated", "frozen", "rotated", "changed", "retuned", "weeded", "its count", "none failed"} {
		if !regexp.MustCompile(counted + ` +[1-9]\d*\n`).Match(out) {
			t.Errorf("the summary counts nothing for %q", counted)
		}
	}
}
