// Package machine runs small Linux machines in namespaces. Each has its own root file
// system, processes, network interface and root user, and can be powered off. It knows
// nothing of Kubernetes.
//
// The calling process must come from [netns.RerunAsRoot]. Its network namespace is the
// router between the machines, and their disks are in a tmpfs that only it has mounted.
// So nothing is left of them once it has ended.
package machine

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/programs"
)

const (
	// BinDir is the machines' PATH.
	BinDir   = "/bin"
	initPath = BinDir + "/init"
	bootTime = time.Minute
)

// A Machine belongs to a lab, and ends with it. Its methods may be called concurrently.
type Machine struct {
	// Name is its hostname.
	Name string
	Disk
	Link

	lab     *lab.Lab
	logName string

	mu   sync.Mutex
	init *lab.Process // nil while it is off
}

// New returns a machine that is off, with a copy of a disk. Its services write to the
// lab's log of logName.
func New(ctx context.Context, l *lab.Lab, name, logName string, image Disk) (m *Machine, err error) {
	m = &Machine{Name: name, lab: l, logName: logName}
	if m.Link, err = newLink(ctx); err != nil {
		return nil, err
	}
	l.OnClose(m.remove)
	if m.Disk, err = image.Clone(); err != nil {
		return nil, err
	}
	l.OnClose(func() { os.RemoveAll(m.root) })
	return m, nil
}

// AddService has a command run from the next boot on, and again whenever it exits.
func (d Disk) AddService(name string, args ...string) error {
	return d.WriteFile("/etc/init/"+name, []byte(strings.Join(append([]string{BinDir + "/" + name}, args...), "\n")))
}

// PowerOn boots the machine, unless it runs, and returns when its services have started.
func (m *Machine) PowerOn() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.init != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), bootTime)
	defer cancel()

	var stdin io.Writer
	p, err := m.lab.StartWith(m.logName, m.path(initPath), func(cmd *exec.Cmd) (err error) {
		cmd.Args = []string{"init", "boot", m.root, m.Name}
		cmd.Dir, cmd.Env, cmd.SysProcAttr = m.root, []string{"PATH=" + BinDir}, namespaces()
		stdin, err = cmd.StdinPipe()
		return err
	})
	if err != nil {
		return fmt.Errorf("machines need user namespaces: sysctl user.max_user_namespaces must allow one for each: %w", err)
	}
	if err = m.plug(ctx, p.PID()); err == nil {
		_, err = io.WriteString(stdin, "\n")
	}
	if err == nil {
		err = p.Await(ctx, m.Name+" to boot", func(context.Context) error {
			_, err := os.Stat(fmt.Sprintf("/proc/%d/root/run/holdfast-lab-booted", p.PID()))
			return err
		})
	}
	if err != nil {
		p.Kill()
		return err
	}
	m.init = p
	return nil
}

// PowerOff returns when all the machine's processes have ended. Its disk stays.
func (m *Machine) PowerOff() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.init == nil {
		return nil
	}
	// First, or the kernel would close the dying processes' connections for them.
	err := m.unplug()
	m.init.Kill()
	m.init = nil
	return err
}

// Freeze has process 1 stop all the machine's other processes.
func (m *Machine) Freeze() error { return m.signal(syscall.SIGTSTP) }

// Thaw has it let them go on.
func (m *Machine) Thaw() error { return m.signal(syscall.SIGCONT) }

func (m *Machine) signal(sig os.Signal) error {
	p, err := m.Init()
	if err != nil {
		return err
	}
	return p.Signal(sig)
}

// Init returns the machine's process 1, or an error if it is off.
func (m *Machine) Init() (*lab.Process, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.init == nil {
		return nil, fmt.Errorf("%s is powered off", m.Name)
	}
	return m.init, nil
}

// Log returns what the machine's services have written, in all its boots. It must be on.
func (m *Machine) Log() (string, error) {
	p, err := m.Init()
	if err != nil {
		return "", err
	}
	text, err := os.ReadFile(p.LogPath())
	return string(text), err
}

// Run runs a program of BinDir on the machine, as its root, and returns the output.
func (m *Machine) Run(ctx context.Context, stdin io.Reader, name string, args ...string) (string, error) {
	p, err := m.Init()
	if err != nil {
		return "", err
	}
	nsenter, err := programs.Find("nsenter")
	if err != nil {
		return "", err
	}
	var complaint strings.Builder
	cmd := exec.CommandContext(ctx, nsenter, append([]string{"--all", "--target", strconv.Itoa(p.PID()), BinDir + "/" + name}, args...)...)
	cmd.Env, cmd.Stdin, cmd.Stderr = []string{"PATH=" + BinDir}, stdin, &complaint
	cmd.WaitDelay = time.Second // The program outlives an nsenter that is killed.
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s on %s: %w: %s", strings.Join(append([]string{name}, args...), " "), m.Name, err, strings.TrimSpace(complaint.String()))
	}
	return string(out), err
}

// Restart ends a service, and returns when it is gone. It starts again after a second.
func (m *Machine) Restart(ctx context.Context, service string) error {
	_, err := m.Run(ctx, nil, "init", "restart", service)
	return err
}
