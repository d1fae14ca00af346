package machine

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// A Linked is a process that has a network of its own, and nothing else of a machine. All
// that passes its link is therefore its own traffic.
type Linked struct {
	*lab.Process
	Link
}

// StartLinked is [lab.Lab.Start] for such a process, with no environment but env. Its network
// comes up a moment after it has started.
func StartLinked(ctx context.Context, l *lab.Lab, name, path string, env []string, args ...string) (p Linked, err error) {
	if err := setUp(); err != nil {
		return p, err
	}
	if p.Link, err = newLink(ctx); err != nil {
		return p, err
	}
	l.OnClose(p.remove)
	p.Process, err = l.StartWith(name, path, func(cmd *exec.Cmd) error {
		cmd.Args, cmd.Env, cmd.SysProcAttr = append(cmd.Args, args...), env, networkNamespace()
		return nil
	})
	if err != nil {
		return p, err
	}
	return p, p.plug(ctx, p.PID())
}

// Traffic returns the bytes that have passed the link in both directions, with all headers.
func (p Linked) Traffic() (int64, error) {
	table, err := os.ReadFile(fmt.Sprintf("/proc/%d/net/dev", p.PID()))
	if err != nil {
		return 0, err
	}
	_, counters, _ := strings.Cut(string(table), "eth0:")
	var received, sent, other int64
	_, err = fmt.Sscan(counters, &received, &other, &other, &other, &other, &other, &other, &other, &sent)
	return received + sent, err
}
