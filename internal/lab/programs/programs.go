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
	"regexp"
	"slices"
	"strings"
)

// A MissingError names programs that are not installed.
type MissingError []string

func (e MissingError) Error() string {
	return fmt.Sprintf("not installed: %s; run .ci/install-programs in the checkout as this user, which puts them in %s",
		strings.Join(e, ", "), dir())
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
	var missing MissingError
	for _, name := range names {
		if _, err := Find(name); err != nil {
			missing = append(missing, name)
		}
	}
	if missing == nil {
		return nil
	}
	return missing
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

// Files are those of a root file system: where to read each, by its absolute path there.
type Files map[string]string

var (
	// In ldd's output: "libc.so.6 => /lib/libc.so.6 (0x7f00)", and the loader's path alone.
	libraryLine = regexp.MustCompile(`(?m)^\t(\S+) => (.+?)(?: \(0x\w+\))?$`)
	loaderLine  = regexp.MustCompile(`(?m)^\t(/\S+) \(0x\w+\)$`)
)

// Add puts programs into a directory, with the shared libraries that they need.
func (f Files) Add(ctx context.Context, dir string, names ...string) error {
	for _, name := range names {
		path, err := Find(name)
		if err != nil {
			return err
		}
		f[filepath.Join(dir, name)] = path
		// It fails for a static program, which needs nothing more.
		listing, err := Run(ctx, "", "ldd", path)
		if err != nil {
			continue
		}
		for _, loader := range loaderLine.FindAllStringSubmatch(listing, -1) {
			f[loader[1]] = loader[1]
		}
		libraries := map[string]string{}
		for _, library := range libraryLine.FindAllStringSubmatch(listing, -1) {
			if libraries[library[1]] = library[2]; !filepath.IsAbs(library[2]) {
				return MissingError{library[1]}
			}
		}
		// The loader looks beside the C library without being told to.
		for library, source := range libraries {
			f[filepath.Join(filepath.Dir(libraries["libc.so.6"]), library)] = source
		}
	}
	return context.Cause(ctx)
}
