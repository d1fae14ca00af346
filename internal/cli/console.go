package cli

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// console is the terminal, which the work in several contexts shares.
type console struct {
	stderr io.Writer
	// answers is nil unless a person is there to ask.
	answers *bufio.Reader

	printing sync.Mutex
	asking   sync.Mutex
}

func newConsole(cmd *cobra.Command) *console {
	c := &console{stderr: cmd.ErrOrStderr()}
	in, inIsFile := cmd.InOrStdin().(*os.File)
	out, outIsFile := c.stderr.(*os.File)
	if inIsFile && outIsFile && term.IsTerminal(int(in.Fd())) && term.IsTerminal(int(out.Fd())) {
		c.answers = bufio.NewReader(in)
	}
	return c
}

func (c *console) exclusively(write func()) {
	c.printing.Lock()
	defer c.printing.Unlock()
	write()
}

// notes returns a writer of whole lines, each of which it starts with prefix.
func (c *console) notes(prefix string) io.Writer { return noteWriter{c, prefix} }

type noteWriter struct {
	console *console
	prefix  string
}

func (w noteWriter) Write(line []byte) (n int, err error) {
	w.console.exclusively(func() { _, err = fmt.Fprintf(w.console.stderr, "%s%s", w.prefix, line) })
	return len(line), err
}

// confirm asks for one context at a time. Without a terminal it only warns, since a script cannot answer.
func (c *console) confirm(ctx context.Context, notes io.Writer, warn func()) bool {
	c.asking.Lock()
	defer c.asking.Unlock()
	if warn(); c.answers == nil {
		return true
	} else if ctx.Err() != nil {
		return false
	}
	fmt.Fprint(notes, "Release? [y/N] ")
	typed := make(chan string, 1)
	go func() { // A read cannot be cancelled, and then ends with the process.
		line, _ := c.answers.ReadString('\n')
		typed <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case word := <-typed:
		return word == "y" || word == "yes"
	case <-ctx.Done():
		return false
	}
}
