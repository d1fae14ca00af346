package realnodes

import (
	"context"
	"io"
	"os"
	"path/filepath"

	"github.com/holdfast-k8s/holdfast/internal/dist"
	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/machine"
)

const (
	releaseVersion = "v0.0.0-lab"
	// ReleaseRepository is the chart's image.repository for the image on the nodes.
	ReleaseRepository = dist.ImageName
	releaseImage      = ReleaseRepository + ":" + releaseVersion
)

var (
	releaseTemplate template
	// releaseChart is set with releaseTemplate.
	releaseChart []byte
)

// releaseDisk is stockDisk with the image of a release that is built from the checkout.
func releaseDisk(ctx context.Context, l *lab.Lab) (machine.Disk, error) {
	return releaseTemplate.get(ctx, l, func() (machine.Disk, error) { return stockDisk(ctx, l) }, func(ctx context.Context, m *machine.Machine) error {
		checkout, err := lab.ModuleDir(ctx, lab.Module)
		if err != nil {
			return err
		}
		opts := dist.Options{
			Version: releaseVersion, Platforms: []string{dist.ThisPlatform},
			Source: checkout, Output: filepath.Join(l.Dir(), "release"), Progress: io.Discard,
		}
		defer os.RemoveAll(opts.Output)
		if err := dist.Make(ctx, opts); err != nil {
			return err
		}
		if releaseChart, err = os.ReadFile(filepath.Join(opts.Output, dist.ChartFile(releaseVersion))); err != nil {
			return err
		}
		image, err := os.ReadFile(filepath.Join(opts.Output, dist.ImageFile(releaseVersion)))
		if err != nil {
			return err
		}
		return importArchive(ctx, m, image)
	})
}

// BuildRelease builds a release from the checkout, unless this process has done so, and
// returns the path of its chart. [StartKubeadm] puts its image on every node.
//
// The first build takes minutes, because a release has compiler flags of its own.
func BuildRelease(ctx context.Context, l *lab.Lab) (chart string, err error) {
	if _, err := releaseDisk(ctx, l); err != nil {
		return "", err
	}
	return l.WriteFile(dist.ChartFile(releaseVersion), releaseChart)
}
