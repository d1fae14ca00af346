package dist

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"io/fs"
	"strings"
	"time"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// modified is the date of every file. It is not 1970, which tar warns of.
var modified = time.Date(2020, time.January, 1, 0, 0, 0, 0, time.UTC)

// A file belongs to root. It is a directory if its name ends in a slash.
type file struct {
	name string
	mode int64 // zero means 0644, or 0755 for a directory
	data []byte
	link string // makes it a symbolic link
}

func under(dir string, files []file) []file {
	var moved []file
	for _, f := range files {
		f.name = dir + "/" + f.name
		moved = append(moved, f)
	}
	return moved
}

// readFiles returns the files of a tree in the order of their names, but not hidden ones.
func readFiles(tree fs.FS) (files []file, err error) {
	err = fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasPrefix(entry.Name(), ".") {
			return err
		}
		data, err := fs.ReadFile(tree, name)
		files = append(files, file{name: name, data: data})
		return err
	})
	return files, err
}

// archive returns the files as a tar. Writing to memory cannot fail.
func archive(files []file) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, f := range files {
		header := &tar.Header{Typeflag: tar.TypeReg, Name: f.name, Mode: cmp.Or(f.mode, 0o644), Size: int64(len(f.data)), ModTime: modified}
		switch {
		case f.link != "":
			header.Typeflag, header.Linkname, header.Mode = tar.TypeSymlink, f.link, 0o777
		case strings.HasSuffix(f.name, "/"):
			header.Typeflag, header.Mode = tar.TypeDir, cmp.Or(f.mode, 0o755)
		}
		utilruntime.Must(w.WriteHeader(header))
		_, err := w.Write(f.data)
		utilruntime.Must(err)
	}
	utilruntime.Must(w.Close())
	return out.Bytes()
}

func compress(data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err := w.Write(data)
	utilruntime.Must(cmp.Or(err, w.Close()))
	return out.Bytes()
}
