package controllermanager

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

// runManager is for command lines on which it exits by itself.
func runManager(t *testing.T, args ...string) (string, error) {
	cmd := exec.CommandContext(t.Context(), labtest.HoldfastControllerManager(t), args...)
	cmd.Env = []string{}
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func TestManagerVersion(t *testing.T) {
	out, err := runManager(t, "--version")
	if err != nil || !regexp.MustCompile(`^holdfast \S+, Kubernetes v1\.37\.\d+\n$`).MatchString(out) {
		t.Errorf("got %q, %v", out, err)
	}
}

func TestManagerRefuses(t *testing.T) {
	old := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"gitVersion":"v1.33.5"}`) }))
	defer old.Close()
	for arg, want := range map[string]string{
		"--master=" + old.URL:         "the API server is Kubernetes 1.33, and this build can act as 1.34 to 1.37",
		"--controllers=route":         "cloud controller manager",
		"--port=10252":                "there is no insecure port",
		"--hold-failure-fraction=60":  "--hold-failure-fraction must be more than 0 and at most 1",
		"--hold-failure-fraction=NaN": "--hold-failure-fraction must be",
		"--hold-partial-timeout=0":    `or "never"`,
		"--no-such-flag":              "unknown flag",
		"stray":                       `unexpected argument "stray"`,
	} {
		if out, err := runManager(t, arg); err == nil || !strings.Contains(out, want) {
			t.Errorf("%s: got %v and %q, want %q", arg, err, out, want)
		}
	}
}

// In the table of options, a flag that is struck out must be refused with advice,
// and one in the second column must be taken.
func TestManagerOptionsTable(t *testing.T) {
	page := labtest.ReadFile(t, "../../docs/controller-manager-options.md")
	help, err := runManager(t, "--help")
	labtest.Must(t, err)

	flags := regexp.MustCompile("(?m)(?:^\\|[^|]+\\| |, )(~~)?`(--[a-z0-9-]+)`").FindAllStringSubmatch(page, -1)
	if len(flags) < 70 {
		t.Fatalf("found only %d flags in the table", len(flags))
	}
	for _, match := range flags {
		removed, flag := match[1] != "", match[2]
		if !removed && strings.Contains(help, flag+" ") {
			continue
		}
		// Deprecated flags are taken, but not listed.
		out, _ := runManager(t, flag+"=0", "--version")
		if removed != strings.Contains(out, flag+" has been removed") || strings.Contains(out, "unknown flag") {
			t.Errorf("%s, which the table calls removed: %t, gives %q", flag, removed, out)
		}
	}
}
