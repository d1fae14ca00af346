package machine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/holdfast-k8s/holdfast/internal/lab/programs"
)

const (
	// firstID is the real user and group ID of a machine's root. It is not real root, who
	// could write the real machine's tunables, and lies above the ranges that useradd and
	// systemd give out.
	firstID = 0x7000_0000
	// diskDir gets a new tmpfs. Every Linux has it, and lets every user reach it.
	diskDir = "/dev/shm"
)

// A Disk is a root file system.
type Disk struct{ root string }

// NewDisk returns a disk that can boot, with copies of the files on it.
func NewDisk(ctx context.Context, files programs.Files) (d Disk, err error) {
	if err := setUp(); err != nil {
		return d, err
	}
	if d, err = emptyDisk(); err != nil {
		return d, err
	}
	for path, source := range files {
		data, err := os.ReadFile(source)
		if err != nil {
			return d, err
		}
		if err := d.WriteFile(path, data); err != nil {
			return d, err
		}
	}
	program, err := Build(ctx, "internal/lab/machine/init")
	if err != nil {
		return d, err
	}
	return d, errors.Join(d.WriteFile(initPath, program), d.Mkdir("/var"), os.Symlink("/run", d.path("/var/run")))
}

func emptyDisk() (Disk, error) {
	root, err := os.MkdirTemp(diskDir, "disk-")
	if err != nil {
		return Disk{}, err
	}
	return Disk{root}, errors.Join(os.Chmod(root, 0o755), os.Chown(root, firstID, firstID))
}

func (d Disk) path(path string) string { return filepath.Join(d.root, path) }

// Mkdir makes a directory and its parents, for the machine's root.
func (d Disk) Mkdir(path string) error {
	if _, err := os.Stat(d.path(path)); !errors.Is(err, fs.ErrNotExist) || path == "/" {
		return err
	}
	if err := d.Mkdir(filepath.Dir(path)); err != nil {
		return err
	}
	return errors.Join(os.Mkdir(d.path(path), 0o755), os.Chmod(d.path(path), 0o755), os.Chown(d.path(path), firstID, firstID))
}

// WriteFile puts a file in place whole, so that no service reads half of it, and no
// clone changes. Only the machine's root may read or run it.
func (d Disk) WriteFile(path string, data []byte) error {
	if err := d.Mkdir(filepath.Dir(path)); err != nil {
		return err
	}
	file, err := os.CreateTemp(d.root, "new-")
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err := errors.Join(err, file.Chmod(0o700), file.Chown(firstID, firstID), file.Close()); err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return os.Rename(file.Name(), d.path(path))
}

// FS has the disk's files, but not those under a mount of the machine's own, as /run is.
func (d Disk) FS() fs.FS { return os.DirFS(d.root) }

// Rename moves a file on the disk.
func (d Disk) Rename(from, to string) error { return os.Rename(d.path(from), d.path(to)) }

// Clone copies a disk whose machine is off. The copy takes no memory, since its files are
// hard links. Only databases, named *.db, are written to in place, and so are copied.
func (d Disk) Clone() (Disk, error) {
	clone, err := emptyDisk()
	if err != nil {
		return clone, err
	}
	return clone, fs.WalkDir(d.FS(), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == "." {
			return err
		}
		switch {
		case entry.IsDir():
			info, err := entry.Info()
			if err != nil {
				return err
			}
			owner, dir := info.Sys().(*syscall.Stat_t), clone.path(path)
			return errors.Join(os.Mkdir(dir, 0), os.Chown(dir, int(owner.Uid), int(owner.Gid)), os.Chmod(dir, info.Mode()))
		case filepath.Ext(path) == ".db":
			data, err := os.ReadFile(d.path(path))
			if err != nil {
				return err
			}
			return clone.WriteFile("/"+path, data)
		default:
			return os.Link(d.path(path), clone.path(path))
		}
	})
}
