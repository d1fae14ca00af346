package dist

import (
	_ "crypto/sha256" // for go-digest
	"encoding/json"
	"encoding/pem"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/crypto/x509roots/fallback/bundle"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

const (
	binDir = "usr/local/bin"
	// ImageName has a host, since runtimes take a name without one for a public registry's.
	ImageName = "localhost/holdfast"
	// imageUser is a number, so that a kubelet can tell that it is not root.
	imageUser = "65532:65532"
)

var schema2 = specs.Versioned{SchemaVersion: 2}

// dockerManifest is what `docker load` reads, unless Docker keeps its images in containerd.
type dockerManifest struct {
	Config   string
	RepoTags []string
	Layers   []string
}

// ImageFile returns the name of a release's image.
func ImageFile(version string) string { return "holdfast_" + version + "_image.tar" }

// packImage returns an OCI image layout as a tar, with one image for all the builds.
func packImage(version string, license []byte, builds []build) []byte {
	var blobs blobStore
	var docker []dockerManifest
	platforms := oci.Index{Versioned: schema2, MediaType: oci.MediaTypeImageIndex}
	for _, b := range builds {
		platform := oci.Platform{OS: b.os, Architecture: b.arch}
		root := archive(rootFiles(license, b))
		layer := blobs.add(oci.MediaTypeImageLayerGzip, compress(root))
		config := blobs.add(oci.MediaTypeImageConfig, encode(oci.Image{
			Platform: platform,
			RootFS:   oci.RootFS{Type: "layers", DiffIDs: []digest.Digest{digest.SHA256.FromBytes(root)}},
			Config: oci.ImageConfig{
				User:       imageUser,
				Env:        []string{"PATH=/" + binDir},
				Entrypoint: []string{path.Join("/", binDir, holdfast)},
				WorkingDir: "/",
				Labels:     map[string]string{oci.AnnotationTitle: holdfast, oci.AnnotationVersion: version, oci.AnnotationLicenses: "Apache-2.0"},
			},
		}))
		manifest := blobs.add(oci.MediaTypeImageManifest, encode(oci.Manifest{
			Versioned: schema2, MediaType: oci.MediaTypeImageManifest, Config: config, Layers: []oci.Descriptor{layer},
		}))
		manifest.Platform = &platform
		platforms.Manifests = append(platforms.Manifests, manifest)
		if docker == nil { // Its format has one platform for a tag.
			docker = []dockerManifest{{Config: blobPath(config), RepoTags: []string{ImageName + ":" + version}, Layers: []string{blobPath(layer)}}}
		}
	}
	image := blobs.add(oci.MediaTypeImageIndex, encode(platforms))
	image.Annotations = map[string]string{oci.AnnotationRefName: version, "io.containerd.image.name": ImageName + ":" + version}

	return archive(append([]file{
		{name: oci.ImageLayoutFile, data: encode(oci.ImageLayout{Version: oci.ImageLayoutVersion})},
		{name: oci.ImageIndexFile, data: encode(oci.Index{Versioned: schema2, MediaType: oci.MediaTypeImageIndex, Manifests: []oci.Descriptor{image}})},
		{name: "manifest.json", data: encode(docker)},
		{name: "blobs/"},
		{name: "blobs/sha256/"},
	}, blobs...))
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

type blobStore []file

func (s *blobStore) add(mediaType string, data []byte) oci.Descriptor {
	d := oci.Descriptor{MediaType: mediaType, Digest: digest.SHA256.FromBytes(data), Size: int64(len(data))}
	*s = append(*s, file{name: blobPath(d), data: data})
	return d
}

func blobPath(d oci.Descriptor) string { return "blobs/sha256/" + d.Digest.Encoded() }

func encode[T oci.Image | oci.Manifest | oci.Index | oci.ImageLayout | []dockerManifest](document T) []byte {
	data, err := json.Marshal(document)
	utilruntime.Must(err)
	return data
}
