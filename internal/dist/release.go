// Package dist builds what is published: archives of the binaries, an image,
// the chart, and their checksums. The same source and Go version give the same bytes.
package dist

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/semver"
)

// Options describe a release.
type Options struct {
	// Version is stamped on everything, as in v1.2.3 or v1.2.3-rc.1.
	Version string
	// Source is the checkout. Output is where the files go.
	Source, Output string
	// Platforms are written as OS/ARCH. The image has those for Linux.
	Platforms []string
	// Quick keeps the compiler's flags as `go build` has them, so that nothing is
	// compiled again. The binaries then have this machine's paths and C library in them.
	Quick bool
	// Progress gets a line for each step.
	Progress io.Writer
}

// Make builds a release.
func Make(ctx context.Context, opts Options) error {
	// Canonical drops build metadata, which an image's tag could not hold.
	if opts.Version == "" || semver.Canonical(opts.Version) != opts.Version {
		return fmt.Errorf("the version must look like v1.2.3 or v1.2.3-rc.1, not %q", opts.Version)
	}
	platforms, err := parsePlatforms(opts.Platforms)
	if err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Join(opts.Source, chartDir)); err != nil {
		return fmt.Errorf("this is not the root of holdfast's checkout: %w", err)
	}

	var builds []build
	for _, p := range platforms {
		fmt.Fprintln(opts.Progress, "Building for", p)
		b, err := compile(ctx, opts, p)
		if err != nil {
			return err
		}
		builds = append(builds, b)
	}
	assets, err := pack(opts, builds)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(opts.Output, 0o755); err != nil {
		return err
	}
	for _, asset := range assets {
		path := filepath.Join(opts.Output, asset.name)
		if err := os.WriteFile(path, asset.data, 0o644); err != nil {
			return err
		}
		fmt.Fprintln(opts.Progress, "Wrote", path)
	}
	return nil
}

// pack returns the files of a release.
func pack(opts Options, builds []build) ([]file, error) {
	license, err := os.ReadFile(filepath.Join(opts.Source, "LICENSE"))
	if err != nil {
		return nil, err
	}
	chart, err := packChart(os.DirFS(filepath.Join(opts.Source, chartDir)), opts.Version)
	if err != nil {
		return nil, err
	}
	assets := []file{chart}

	for _, b := range builds {
		dir := fmt.Sprintf("holdfast_%s_%s_%s", opts.Version, b.os, b.arch)
		files := append([]file{{name: "LICENSE", data: license}}, b.binaries...)
		assets = append(assets, file{name: dir + ".tar.gz", data: compress(archive(under(dir, files)))})
	}
	if linux := slices.DeleteFunc(slices.Clone(builds), func(b build) bool { return b.os != "linux" }); len(linux) > 0 {
		image, err := packImage(opts.Version, license, linux)
		if err != nil {
			return nil, fmt.Errorf("build the image: %w", err)
		}
		assets = append(assets, file{name: ImageFile(opts.Version), data: image})
	}

	var sums strings.Builder
	for _, asset := range assets {
		fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(asset.data), asset.name)
	}
	return append(assets, file{name: "SHA256SUMS", data: []byte(sums.String())}), nil
}
