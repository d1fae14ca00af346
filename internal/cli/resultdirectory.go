package cli

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// A resultDirectory gets its files once all are written. It replaces none: an earlier patch
// that a kustomization names would be gone once it has been applied, and its change undone.
type resultDirectory struct{ flag, path string }

// check refuses, before any work is done, a directory that has files or cannot be made.
func (d resultDirectory) check() error {
	if d.path == "" {
		return nil
	}
	entries, err := os.ReadDir(d.path)
	if errors.Is(err, fs.ErrNotExist) {
		_, err = os.Stat(filepath.Dir(filepath.Clean(d.path)))
	} else if len(entries) > 0 {
		err = errors.New("it has files already; name a new or empty directory")
	}
	return d.fault(err)
}

// write takes files by their paths in the directory, with slashes.
func (d resultDirectory) write(files map[string][]byte) error {
	if err := os.MkdirAll(d.path, 0o777); err != nil {
		return d.fault(err)
	}
	// The directory itself stays, since it may be a mount or the working directory.
	staging := filepath.Join(d.path, ".holdfast-"+rand.Text())
	defer os.RemoveAll(staging)
	for name, content := range files {
		path := filepath.Join(staging, filepath.FromSlash(name))
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, content, 0o666)); err != nil {
			return d.fault(err)
		}
	}
	entries, _ := os.ReadDir(staging) // Without files, there is none.
	for _, entry := range entries {
		if err := os.Rename(filepath.Join(staging, entry.Name()), filepath.Join(d.path, entry.Name())); err != nil {
			return d.fault(err)
		}
	}
	return nil
}

func (d resultDirectory) fault(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("--%s %s: %w", d.flag, d.path, err)
}
