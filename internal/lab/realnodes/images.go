package realnodes

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/holdfast-k8s/holdfast/internal/lab/machine"
	"github.com/holdfast-k8s/holdfast/internal/lab/programs"
	"github.com/holdfast-k8s/holdfast/internal/lab/web"
)

const (
	// repository can never be a real registry's name.
	repository = "holdfast.invalid"
	pauseImage = repository + "/pause:latest"
)

// stockImages are named after the first of their programs.
var stockImages = [][]string{
	{"kube-apiserver"}, {"kube-controller-manager"}, {"kube-scheduler"}, {"kube-proxy", "nft"}, {"coredns"},
}

// StockImage returns the name of the image that every node has of one of Kubernetes'
// servers, or of coredns. Its tag is kubeadm's version.
func StockImage(ctx context.Context, program string) (string, error) {
	version, err := kubernetesVersion(ctx)
	return repository + "/" + program + ":" + version, err
}

func kubernetesVersion(ctx context.Context) (string, error) {
	version, err := programs.Run(ctx, "", "kubeadm", "version", "--output=short")
	return strings.TrimSpace(version), err
}

// importImages builds the stock images and the lab's own, and imports them.
func importImages(ctx context.Context, m *machine.Machine) error {
	for _, names := range stockImages {
		sources := programs.Files{}
		image, err := StockImage(ctx, names[0])
		if err := errors.Join(err, sources.Add(ctx, machine.BinDir, names...)); err != nil {
			return err
		}
		files := map[string][]byte{}
		for path, source := range sources {
			if files[path], err = os.ReadFile(source); err != nil {
				return err
			}
		}
		if err := importImage(ctx, m, image, files, v1.Config{Entrypoint: []string{names[0]}}); err != nil {
			return err
		}
	}

	pod, err := machine.Build(ctx, "internal/lab/web/pod")
	if err != nil {
		return err
	}
	for image, command := range map[string]string{web.Image: "serve", pauseImage: "pause"} {
		config := v1.Config{Entrypoint: []string{"pod"}, Cmd: []string{command}, User: "65532:65532"}
		if err := importImage(ctx, m, image, map[string][]byte{machine.BinDir + "/pod": pod}, config); err != nil {
			return err
		}
	}
	return nil
}

// importImage compresses nothing: the image goes no further than a pipe.
func importImage(ctx context.Context, m *machine.Machine, tag string, files map[string][]byte, config v1.Config) error {
	var layer bytes.Buffer
	w := tar.NewWriter(&layer)
	for _, path := range slices.Sorted(maps.Keys(files)) {
		if err := w.WriteHeader(&tar.Header{Name: strings.TrimPrefix(path, "/"), Mode: 0o755, Size: int64(len(files[path]))}); err != nil {
			return err
		}
		if _, err := w.Write(files[path]); err != nil {
			return err
		}
	}
	if err := w.Close(); err != nil {
		return err
	}

	config.Env = []string{"PATH=" + machine.BinDir}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, Config: config, RootFS: v1.RootFS{Type: "layers"}})
	if err != nil {
		return err
	}
	if image, err = mutate.AppendLayers(image, static.NewLayer(layer.Bytes(), types.DockerUncompressedLayer)); err != nil {
		return err
	}
	ref, err := name.NewTag(tag)
	if err != nil {
		return err
	}
	var archive bytes.Buffer
	if err := tarball.Write(ref, image, &archive); err != nil {
		return err
	}
	return importArchive(ctx, m, archive.Bytes())
}

func importArchive(ctx context.Context, m *machine.Machine, archive []byte) error {
	_, err := m.Run(ctx, bytes.NewReader(archive), "ctr", "--namespace=k8s.io", "images", "import", "-")
	return err
}
