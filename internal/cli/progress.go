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
}

func newProgress(out io.Writer) *progress {
	file, ok := out.(*os.File)
	return &progress{out: out, terminal: ok && term.IsTerminal(int(file.Fd())), next: time.Now().Add(time.Second)}
}

func (p *progress) show(format string, args ...any) {
	switch now := time.Now(); {
	case now.Before(p.next):
	case p.terminal:
		p.clear()
		fmt.Fprintf(p.out, format, args...)
		p.showing, p.next = true, now.Add(200*time.Millisecond)
	default:
		fmt.Fprintf(p.out, format+"\n", args...)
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
