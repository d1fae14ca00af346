package realnodes

import (
	"context"
	_ "embed" // for containerd's config
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/machine"
	"github.com/holdfast-k8s/holdfast/internal/lab/programs"
)

var (
	nodePrograms = []string{"containerd", "containerd-shim-runc-v2", "ctr", "runc", "kubelet", "kubeadm", "mount", "umount"}
	cniPlugins   = []string{"ptp", "host-local", "loopback"}
)

//go:embed containerd.toml
var containerdConfig []byte

// Check says what this system lacks for real nodes, as far as that shows without trying.
// dirs are where the lab will write, if not in the temporary directory.
func Check(dirs ...string) error {
	switch {
	case runtime.GOOS != "linux":
		return errors.New("real nodes need Linux")
	case os.Geteuid() != 0:
		return errors.New("real nodes need root, to give each a range of user IDs: run .ci/install-programs and then this as root")
	}
	cache, _ := os.UserCacheDir()
	if err := machine.CheckVisible(append(dirs, ".", os.Args[0], os.TempDir(), cache, os.Getenv("GOCACHE"))...); err != nil {
		return err
	}
	return programs.Check(slices.Concat(machine.Programs, nodePrograms, cniPlugins, slices.Concat(stockImages...), []string{"helm"})...)
}

// A template is a disk with images on it, of which each node gets a clone. It is made
// once, and lasts as long as the process.
type template struct {
	mu   sync.Mutex
	disk *machine.Disk
}

var stockTemplate template

// get boots a clone of base's disk, and keeps what install makes of it.
func (t *template) get(ctx context.Context, l *lab.Lab, base func() (machine.Disk, error), install func(context.Context, *machine.Machine) error) (disk machine.Disk, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.disk != nil {
		return *t.disk, nil
	}
	if disk, err = base(); err != nil {
		return disk, err
	}
	m, err := machine.New(ctx, l, "template", "template", disk)
	if err != nil {
		return disk, err
	}
	if err := m.PowerOn(); err != nil {
		return disk, err
	}
	// ctr waits for containerd's socket.
	if err := errors.Join(install(ctx, m), m.PowerOff()); err != nil {
		return disk, fmt.Errorf("import the images: %w", err)
	}
	if disk, err = m.Clone(); err == nil {
		t.disk = &disk
	}
	return disk, err
}

// stockDisk has a node's programs, and the images of Kubernetes and of the lab.
func stockDisk(ctx context.Context, l *lab.Lab) (machine.Disk, error) {
	return stockTemplate.get(ctx, l, func() (disk machine.Disk, err error) {
		if err := Check(); err != nil {
			return disk, err
		}
		files := programs.Files{}
		if err := errors.Join(files.Add(ctx, machine.BinDir, nodePrograms...), files.Add(ctx, "/opt/cni/bin", cniPlugins...)); err != nil {
			return disk, err
		}
		if disk, err = machine.NewDisk(ctx, files); err != nil {
			return disk, err
		}
		return disk, errors.Join(
			disk.WriteFile("/etc/containerd/config.toml", containerdConfig),
			disk.WriteFile("/etc/passwd", []byte("root:x:0:0::/:\n")),
			disk.WriteFile("/etc/hosts", []byte("127.0.0.1 localhost\n")),
			disk.WriteFile("/etc/resolv.conf", nil),
			disk.AddService("containerd"),
		)
	}, importImages)
}
