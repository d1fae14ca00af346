// Package programs finds the programs that are not built from this module, such as
// kubelet and helm: first where .ci/install-programs puts them, then in PATH.
package programs

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// A MissingError names programs that are not installed.
type MissingError []string

// systemPrograms come with Go, glibc and util-linux. The script does not install them.
var systemPrograms = []string{"go", "ldd", "mount", "nsenter", "umount"}

func (e MissingError) Error() string {
	var system, others, advice []string
	for _, name := range slices.Compact(slices.Sorted(slices.Values(e))) {
		if slices.Contains(systemPrograms, name) {
			system = append(system, name)
		} else {
			others = append(others, name)
		}
	}
	if system != nil {
		advice = append(advice, fmt.Sprintf(`not in PATH: %s (sudo resets PATH: use sudo env "PATH=$PATH")`, strings.Join(system, ", ")))
	}
	if others != nil {
		advice = append(advice, fmt.Sprintf("not installed: %s (run .ci/install-programs in the checkout as this user, which puts them in %s)", strings.Join(others, ", "), dir()))
	}
	return strings.Join(advice, "; ")
}

// dir is empty for a user without a home, who has only PATH.
func dir() string {
	cache, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	return filepath.Join(cache, "holdfast-programs")
}

// installed returns the existing directories that match the patterns.
func installed(patterns ...string) (dirs []string) {
	if dir() == "" {
		return nil
	}
	for _, pattern := range patterns {
		matches, _ := filepath.Glob(filepath.Join(dir(), pattern)) // It fails only for a bad pattern.
		dirs = append(dirs, matches...)
	}
	return dirs
}

// Find returns the path of a program, or a [MissingError].
func Find(name string) (string, error) {
	for _, dir := range slices.Concat(
		installed("conda/bin", "debian/*bin", "debian/usr/*bin", "debian/usr/lib/cni"),
		filepath.SplitList(os.Getenv("PATH")),
		[]string{"/opt/cni/bin", "/usr/lib/cni"},
	) {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil && filepath.IsAbs(path) {
			return path, nil
		}
	}
	return "", MissingError{name}
}

// Check returns one [MissingError] for all the programs that Find does not find.
func Check(names ...string) error {
	missing := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, err := Find(name)
		return err == nil
	})
	if len(missing) == 0 {
		return nil
	}
	return MissingError(missing)
}

// Run runs a program to its end, and returns its standard output. An error has what
// the program complained of.
func Run(ctx context.Context, stdin, name string, args ...string) (string, error) {
	path, err := Find(name)
	if err != nil {
		return "", err
	}
	var complaint bytes.Buffer
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &complaint
	// Debian's packages are unpacked and not installed, and their libraries too.
	cmd.Env = append(os.Environ(), "LD_LIBRARY_PATH="+strings.Join(installed("debian/lib/*-linux-*", "debian/usr/lib/*-linux-*"), ":"))
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s %s: %w: %s", name, strings.Join(args, " "), err, bytes.TrimSpace(complaint.Bytes()))
	}
	return string(out), err
}
