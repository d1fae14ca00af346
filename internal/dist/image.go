package dist

import (
	"bytes"
	"encoding/json"
	"encoding/pem"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

const (
	binDir = "usr/local/bin"
	// ImageName has a host, since runtimes take a name without one for a public registry's.
	ImageName = "localhost/holdfast"
	// imageUser is a number, so that a kubelet can tell that it is not root.
	imageUser = "65532:65532"
)

// ImageFile returns the name of a release's image.
func ImageFile(version string) string { return "holdfast_" + version + "_image.tar" }

// packImage returns an OCI image layout as a tar, with one image for all the builds.
func packImage(version string, license []byte, builds []build) ([]byte, error) {
	var index v1.ImageIndex = empty.Index
	var images []v1.Image
	for _, b := range builds {
		image, err := newImage(version, b.platform, rootFiles(license, b))
		if err != nil {
			return nil, err
		}
		images = append(images, image)
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: b.os, Architecture: b.arch}}})
	}

	dir, err := os.MkdirTemp("", "holdfast-image-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	out, err := layout.Write(dir, empty.Index)
	if err != nil {
		return nil, err
	}
	tag := ImageName + ":" + version
	names := map[string]string{"org.opencontainers.image.ref.name": version, "io.containerd.image.name": tag}
	if err := out.AppendIndex(index, layout.WithAnnotations(names)); err != nil {
		return nil, err
	}
	docker, err := dockerManifest(tag, images[0])
	if err != nil {
		return nil, err
	}
	files, err := readFiles(os.DirFS(dir))
	return archive(withDirectories(append(files, file{name: "manifest.json", data: docker}))), err
}

func newImage(version string, p platform, root []file) (v1.Image, error) {
	packed := compress(archive(root))
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(packed)), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer))
	if err != nil {
		return nil, err
	}
	const label = "org.opencontainers.image."
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: p.os, Architecture: p.arch, RootFS: v1.RootFS{Type: "layers"}, Config: v1.Config{
		User:       imageUser,
		Env:        []string{"PATH=/" + binDir},
		Entrypoint: []string{path.Join("/", binDir, holdfast)},
		WorkingDir: "/",
		Labels:     map[string]string{label + "title": holdfast, label + "version": version, label + "licenses": "Apache-2.0"},
	}})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(mutate.ConfigMediaType(mutate.MediaType(image, types.OCIManifestSchema1), types.OCIConfigJSON), layer)
}

// dockerManifest is what `docker load` reads, unless Docker keeps its images in containerd.
// Its format has one platform for a tag.
func dockerManifest(tag string, image v1.Image) ([]byte, error) {
	manifest, err := image.Manifest()
	if err != nil {
		return nil, err
	}
	blob := func(d v1.Descriptor) string { return path.Join("blobs", d.Digest.Algorithm, d.Digest.Hex) }
	return json.Marshal(tarball.Manifest{{Config: blob(manifest.Config), RepoTags: []string{tag}, Layers: []string{blob(manifest.Layers[0])}}})
}

func rootFiles(license []byte, b build) []file {
	return withDirectories(slices.Concat(
		[]file{
			{name: "LICENSE", data: license},
			{name: "etc/passwd", data: []byte("root:x:0:0::/:\nnonroot:x:65532:65532::/:\n")},
			{name: "etc/group", data: []byte("root:x:0:\nnonroot:x:65532:\n")},
			{name: "etc/ssl/certs/ca-certificates.crt", data: publicAuthorities()},
			{name: "tmp/", mode: 0o1777},
			// The controller manager would create this, and only root could.
			{name: "usr/libexec/kubernetes/kubelet-plugins/volume/exec/"},
		},
		under(binDir, b.binaries),
		// Gardener runs both by their paths. kubeadm and Kamaji look for the second in PATH.
		under(binDir, []file{{name: "dependency-watchdog", link: holdfast}, {name: "kube-controller-manager", link: manager}}),
	))
}

// withDirectories puts each directory before the first file in it. Otherwise its
// mode would be up to the runtime.
func withDirectories(files []file) []file {
	var all []file
	for _, f := range files {
		var dir string
		for part := range strings.SplitAfterSeq(f.name, "/") {
			if dir += part; dir != f.name && !slices.ContainsFunc(all, func(f file) bool { return f.name == dir }) {
				all = append(all, file{name: dir})
			}
		}
		all = append(all, f)
	}
	return all
}

// publicAuthorities are Mozilla's, for servers whose kubeconfig or policy names none.
func publicAuthorities() []byte {
	var all []byte
	for root := range bundle.Roots() {
		if root.Constraint == nil { // A file cannot say that one is trusted only in part.
			all = append(all, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return all
}
