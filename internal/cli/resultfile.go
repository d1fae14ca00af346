package cli

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// A resultFile is written under another name, and appears whole or not at all.
// Without a path it takes all writes and keeps none.
type resultFile struct {
	flag, path string

	file   *os.File
	buffer *bufio.Writer
	// target is what file is renamed to. It is empty for a pipe or a device.
	target string
}

// checkResultFiles refuses, before any work is done, files that cannot be made or
// would replace an input or each other.
func checkResultFiles(inputs []string, results ...*resultFile) error {
	for i, r := range results {
		if r.path == "" {
			continue
		}
		if r.path == "-" {
			return fmt.Errorf("--%s needs the name of a file; standard output has the scores", r.flag)
		}
		if _, err := os.Stat(filepath.Dir(r.path)); err != nil {
			return fmt.Errorf("--%s: %w", r.flag, err)
		}
		existing, _ := os.Stat(r.path)
		for _, path := range inputs {
			input, _ := os.Stat(path)
			if path == "-" {
				input, _ = os.Stdin.Stat()
			}
			if os.SameFile(existing, input) {
				return fmt.Errorf("--%s would overwrite the input", r.flag)
			}
		}
		for _, other := range results[:i] {
			if other.path != "" && samePlace(r.path, other.path) {
				return fmt.Errorf("--%s and --%s name the same file", other.flag, r.flag)
			}
		}
	}
	return nil
}

// samePlace reports whether two paths are, or would become, one file.
func samePlace(a, b string) bool {
	same := func(a, b string) bool {
		infoA, _ := os.Stat(a)
		infoB, _ := os.Stat(b)
		return os.SameFile(infoA, infoB)
	}
	return same(a, b) || filepath.Base(a) == filepath.Base(b) && same(filepath.Dir(a), filepath.Dir(b))
}

func (r *resultFile) create() (err error) {
	if r.path == "" {
		return nil
	}
	name, flags, mode := r.path, os.O_WRONLY, os.FileMode(0o666)
	if existing, _ := os.Stat(r.path); existing == nil {
		r.target = r.path
	} else if existing.Mode().IsRegular() {
		mode = existing.Mode().Perm()
		if r.target, err = filepath.EvalSymlinks(r.path); err != nil {
			return r.fault(err)
		}
	}
	if r.target != "" {
		name, flags = filepath.Join(filepath.Dir(r.target), ".holdfast-"+rand.Text()), flags|os.O_CREATE|os.O_EXCL
	}
	r.file, err = os.OpenFile(name, flags, mode)
	r.buffer = bufio.NewWriter(r.file)
	return r.fault(err)
}

func (r *resultFile) Write(p []byte) (int, error) {
	if r.file == nil {
		return len(p), nil
	}
	n, err := r.buffer.Write(p)
	return n, r.fault(err)
}

func (r *resultFile) commit() error {
	if r.file == nil {
		return nil
	}
	if err := r.buffer.Flush(); err != nil || r.target == "" {
		return r.fault(err)
	}
	if err := errors.Join(r.file.Sync(), r.file.Close()); err != nil {
		return r.fault(err)
	}
	return r.fault(os.Rename(r.file.Name(), r.target))
}

// discard removes what was not committed.
func (r *resultFile) discard() {
	if r.file == nil {
		return
	}
	r.file.Close()
	if r.target != "" {
		os.Remove(r.file.Name())
	}
}

// fault names the file as the user knows it.
func (r *resultFile) fault(err error) error {
	if err == nil {
		return nil
	}
	if onPath, ok := errors.AsType[*os.PathError](err); ok {
		err = onPath.Err
	}
	return fmt.Errorf("--%s %s: %w", r.flag, r.path, err)
}
