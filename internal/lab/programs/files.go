package programs

import (
	"context"
	"debug/elf"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strings"
)

// Files are those of a root file system: where to read each, by its absolute path there.
type Files map[string]string

// libraryLine is of ldd's output: "libc.so.6 => /lib/libc.so.6 (0x7f00)", or "... => not found".
var libraryLine = regexp.MustCompile(`(?m)^\t(\S+) => (.+?)(?: \(0x\w+\))?$`)

// Add puts programs into a directory, with the loader and the libraries that they need.
func (f Files) Add(ctx context.Context, dir string, names ...string) error {
	for _, name := range names {
		path, err := Find(name)
		if err != nil {
			return err
		}
		f[filepath.Join(dir, name)] = path
		loader, err := loaderOf(path)
		if err != nil {
			return fmt.Errorf("read the program %s: %w", path, err)
		}
		if loader == "" {
			continue
		}
		f[loader] = loader
		if err := f.addLibraries(ctx, path); err != nil {
			return err
		}
	}
	return nil
}

// loaderOf returns "" for a static program.
func loaderOf(path string) (string, error) {
	file, err := elf.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP {
			loader, err := io.ReadAll(segment.Open())
			return strings.TrimRight(string(loader), "\x00"), err
		}
	}
	return "", nil
}

func (f Files) addLibraries(ctx context.Context, program string) error {
	listing, err := Run(ctx, "", "ldd", program)
	if err != nil {
		return err
	}
	libraries := map[string]string{}
	for _, line := range libraryLine.FindAllStringSubmatch(listing, -1) {
		if !filepath.IsAbs(line[2]) {
			return MissingError{line[1]}
		}
		libraries[line[1]] = line[2]
	}
	// The loader looks beside the C library without being told to.
	for name, source := range libraries {
		f[filepath.Join(filepath.Dir(libraries["libc.so.6"]), name)] = source
	}
	return nil
}
