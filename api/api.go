// Package api has the definitions of the custom resources that holdfast reads.
// They are generated from the Go types in the packages below.
package api

//go:generate go tool -modfile=../tools.mod controller-gen object crd:allowDangerousTypes=true paths=./... output:crd:dir=crds

import (
	"embed"
	"io"
	"io/fs"
)

//go:embed crds/*.yaml
var crds embed.FS

// WriteCRDs writes every CustomResourceDefinition, as one stream of YAML documents.
func WriteCRDs(w io.Writer) error {
	return fs.WalkDir(crds, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		document, err := crds.ReadFile(path) // Each begins with a separator.
		if err != nil {
			return err
		}
		_, err = w.Write(document)
		return err
	})
}
