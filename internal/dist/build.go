package dist

import (
	"context"
	"errors"
	"fmt"
	gobuild "go/build"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// ThisPlatform is the one that the program runs on.
const ThisPlatform = runtime.GOOS + "/" + runtime.GOARCH

// The commands that are shipped.
const (
	holdfast = "holdfast"
	manager  = "holdfast-controller-manager"
	agent    = "holdfast-sentinel-agent"
)

const versionSymbol = "github.com/holdfast-k8s/holdfast/internal/daemon/buildinfo.release"

type platform struct{ os, arch string }

func (p platform) String() string { return p.os + "/" + p.arch }

func parsePlatforms(names []string) ([]platform, error) {
	var platforms []platform
	for _, name := range names {
		var p platform
		p.os, p.arch, _ = strings.Cut(name, "/")
		if p.os != "linux" && p.os != "darwin" || p.arch == "" || strings.Contains(p.arch, "/") {
			return nil, fmt.Errorf("a platform must be linux/ARCH or darwin/ARCH, not %q", name)
		}
		if !slices.Contains(platforms, p) {
			platforms = append(platforms, p)
		}
	}
	if len(platforms) == 0 {
		return nil, errors.New("there is no platform to build for")
	}
	return platforms, nil
}

// A build is the binaries for one platform. Those for Linux are static, since the
// image has no C library.
type build struct {
	platform
	binaries []file
}

func compile(ctx context.Context, opts Options, p platform) (build, error) {
	dir, err := os.MkdirTemp("", "holdfast-release-")
	if err != nil {
		return build{}, err
	}
	defer os.RemoveAll(dir)

	commands := []string{holdfast}
	if p.os == "linux" {
		commands = append(commands, manager, agent)
	}
	cmd := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-o", dir)
	cmd.Dir, cmd.Env = opts.Source, append(os.Environ(), "GOOS="+p.os, "GOARCH="+p.arch, "GOWORK=off", "GOTMPDIR="+dir)
	// An interrupted go command waits for its compilers and its linker. A killed one cannot.
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	link := "-ldflags=-s -w -X " + versionSymbol + "=" + opts.Version
	if opts.Quick {
		if gobuild.Default.CgoEnabled {
			link += " -linkmode=external -extldflags=-static"
		}
		cmd.Args = append(cmd.Args, link)
	} else {
		cmd.Args = append(cmd.Args, link, "-trimpath")
		// Each variable has a value, because an empty one would yield to `go env -w`.
		cmd.Env = append(cmd.Env, "GOFLAGS=-mod=readonly", "CGO_ENABLED=0", "GOAMD64=v1", "GOARM64=v8.0")
	}
	for _, command := range commands {
		cmd.Args = append(cmd.Args, "./cmd/"+command)
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		return build{}, fmt.Errorf("build for %s: %w\n%s", p, err, out)
	}

	b := build{platform: p}
	for _, command := range commands {
		data, err := os.ReadFile(filepath.Join(dir, command))
		if err != nil {
			return build{}, err
		}
		b.binaries = append(b.binaries, file{name: command, mode: 0o755, data: data})
	}
	return b, nil
}
