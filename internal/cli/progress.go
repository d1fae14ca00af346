package cli

import (
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/term"
)

// progress tells standard error how far a long run is. A short run shows none.
type progress struct {
	out io.Writer
	// A terminal has one line that is rewritten. A log gets a line now and then.
	terminal, showing bool
	next              time.Time
	stage             string
}

func newProgress(out io.Writer) *progress {
	file, ok := out.(*os.File)
	return &progress{out: out, terminal: ok && term.IsTerminal(int(file.Fd())), next: time.Now().Add(time.Second)}
}

// show starts a stage of the run.
func (p *progress) show(format string, args ...any) {
	p.stage = fmt.Sprintf(format, args...)
	p.write(p.stage)
}

// detail says how far the stage is.
func (p *progress) detail(text string) { p.write(p.stage + ": " + text) }

func (p *progress) write(line string) {
	switch now := time.Now(); {
	case now.Before(p.next):
	case p.terminal:
		p.clear()
		fmt.Fprint(p.out, line)
		p.showing, p.next = true, now.Add(200*time.Millisecond)
	default:
		fmt.Fprintln(p.out, line)
		p.next = now.Add(5 * time.Second)
	}
}

func (p *progress) warn(format string, args ...any) {
	p.clear()
	fmt.Fprintf(p.out, "Warning: "+format+"\n", args...)
}

// clear makes room for other output.
func (p *progress) clear() {
	if p.showing {
		fmt.Fprint(p.out, "\r\x1b[K")
		p.showing = false
	}
}
