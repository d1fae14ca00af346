package dist

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
)

// packed is a release whose binaries are only their own names and platforms.
func packed() map[string][]byte {
	var builds []build
	for _, p := range []platform{{"darwin", "arm64"}, {"linux", "amd64"}, {"linux", "arm64"}} {
		builds = append(builds, build{p, []file{{name: holdfast, mode: 0o755, data: []byte(p.String())}}})
	}
	assets := map[string][]byte{}
	for _, f := range kubetest.Must(pack(Options{Version: "v1.2.3-rc.1", Source: "../.."}, builds)) {
		assets[f.name] = f.data
	}
	return assets
}

func untar(data []byte) map[string][]byte {
	files := map[string][]byte{}
	for r := tar.NewReader(bytes.NewReader(data)); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		files[kubetest.Must(header, err).Name] = kubetest.Must(io.ReadAll(r))
	}
}

func gunzip(data []byte) []byte {
	return kubetest.Must(io.ReadAll(kubetest.Must(gzip.NewReader(bytes.NewReader(data)))))
}

func decode[T any](data []byte) (document T) {
	err := json.Unmarshal(data, &document)
	return kubetest.Must(document, err)
}

func TestFilesAndChecksums(t *testing.T) {
	assets := packed()
	want := []string{
		"SHA256SUMS", "holdfast-1.2.3-rc.1.tgz", "holdfast_v1.2.3-rc.1_darwin_arm64.tar.gz", "holdfast_v1.2.3-rc.1_image.tar",
		"holdfast_v1.2.3-rc.1_linux_amd64.tar.gz", "holdfast_v1.2.3-rc.1_linux_arm64.tar.gz",
	}
	if got := slices.Sorted(maps.Keys(assets)); !slices.Equal(got, want) {
		t.Fatalf("the files are %q", got)
	}
	for _, name := range want[1:] {
		if line := fmt.Sprintf("%x  %s\n", sha256.Sum256(assets[name]), name); !strings.Contains(string(assets["SHA256SUMS"]), line) {
			t.Errorf("SHA256SUMS lacks %q", line)
		}
	}
	if !reflect.DeepEqual(assets, packed()) {
		t.Error("the same binaries gave other bytes")
	}
}

func TestImageHasEachLinuxPlatform(t *testing.T) {
	layout := untar(packed()["holdfast_v1.2.3-rc.1_image.tar"])
	blob := func(d v1.Descriptor) []byte {
		data := layout["blobs/sha256/"+d.Digest.Hex]
		if fmt.Sprintf("sha256:%x", sha256.Sum256(data)) != d.Digest.String() || int64(len(data)) != d.Size {
			t.Fatalf("%v does not describe its blob", d)
		}
		return data
	}

	var found []string
	for _, d := range decode[v1.IndexManifest](blob(decode[v1.IndexManifest](layout["index.json"]).Manifests[0])).Manifests {
		manifest := decode[v1.Manifest](blob(d))
		config, layer := decode[v1.ConfigFile](blob(manifest.Config)), gunzip(blob(manifest.Layers[0]))
		if fmt.Sprintf("sha256:%x", sha256.Sum256(layer)) != config.RootFS.DiffIDs[0].String() {
			t.Error("the config does not name its layer")
		}
		root := untar(layer)
		if !x509.NewCertPool().AppendCertsFromPEM(root["etc/ssl/certs/ca-certificates.crt"]) {
			t.Error("the image trusts no authority")
		}
		found = append(found, fmt.Sprint(d.Platform.Architecture, " ", config.Architecture, " ", string(root["usr/local/bin/holdfast"])))
	}
	if want := []string{"amd64 amd64 linux/amd64", "arm64 arm64 linux/arm64"}; !slices.Equal(found, want) {
		t.Errorf("got %q, want %q", found, want)
	}
}

func TestRefusals(t *testing.T) {
	linux := []string{"linux/amd64"}
	for want, opts := range map[string]Options{
		`not "1.2.3"`:        {Version: "1.2.3", Platforms: linux},
		`not "v1.2"`:         {Version: "v1.2", Platforms: linux},
		`not "v1.2.3+local"`: {Version: "v1.2.3+local", Platforms: linux},
		`not ""`:             {Platforms: linux},
		`not "amd64"`:        {Version: "v1.2.3", Platforms: []string{"amd64"}},
		`not "linux/arm/v7"`: {Version: "v1.2.3", Platforms: []string{"linux/arm/v7"}},
		"no platform":        {Version: "v1.2.3"},
		"not the root":       {Version: "v1.2.3", Platforms: linux, Source: t.TempDir()},
	} {
		if err := Make(t.Context(), opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %s", opts, err, want)
		}
	}
}
