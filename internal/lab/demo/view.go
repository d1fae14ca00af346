package demo

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/term"
)

// plainInterval is the longest silence when the output is not a terminal.
const plainInterval = 5 * time.Second

// A view tells the story line by line. On a terminal it keeps a live table below
// the lines; elsewhere readings are lines too. It is for one goroutine.
type view struct {
	out   io.Writer
	live  bool
	start time.Time

	table string // what is on the terminal below the last line

	printed   [4]int // the nodes and endpoints in the last plain reading
	printedAt time.Time
}

func newView(out io.Writer) *view {
	file, ok := out.(*os.File)
	live := ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
	return &view{out: out, live: live, start: time.Now()}
}

// say adds a line, stamped with the time since the start.
func (v *view) say(line string) {
	seconds := int(time.Since(v.start).Seconds())
	v.redraw(fmt.Sprintf("%d:%02d  %s\n", seconds/60, seconds%60, line), v.table)
}

// show presents the latest readings of the protected and the unprotected cluster.
func (v *view) show(protectedRecord, unprotectedRecord record) {
	if v.live {
		v.redraw("", "\n"+table(protectedRecord, unprotectedRecord, []row{
			{"Ready nodes", func(r record) string { return gauge(r.last.readyNodes, r.first.readyNodes) }},
			{"Ready endpoints", func(r record) string { return gauge(r.last.endpoints, r.first.endpoints) }},
			{"Failed requests", func(r record) string { return outOf(r.last.failed, r.last.sent) }},
		}))
		return
	}
	p, u := protectedRecord.last, unprotectedRecord.last
	state := [4]int{p.readyNodes, p.endpoints, u.readyNodes, u.endpoints}
	if state != v.printed || time.Since(v.printedAt) >= plainInterval {
		v.printed, v.printedAt = state, time.Now()
		const format = "%s: nodes %d, endpoints %d, failed %d"
		v.say(fmt.Sprintf(format+" | "+format,
			protected, p.readyNodes, p.endpoints, p.failed, unprotected, u.readyNodes, u.endpoints, u.failed))
	}
}

// close takes the live table away.
func (v *view) close() { v.redraw("", "") }

// redraw replaces the table with lines and a new table, in one write so that
// nothing flickers.
func (v *view) redraw(lines, table string) {
	var erase string
	if height := strings.Count(v.table, "\n"); height > 0 {
		erase = fmt.Sprintf("\x1b[%dF\x1b[J", height) // up to the table's start, then clear below
	}
	v.table = table
	fmt.Fprint(v.out, erase+lines+table)
}

// A row shows one figure for each cluster.
type row struct {
	label string
	cell  func(record) string
}

func table(p, u record, rows []row) string {
	const format = "%-34s %-18s %s\n"
	var b strings.Builder
	fmt.Fprintf(&b, format, "", protected, unprotected)
	for _, r := range rows {
		fmt.Fprintf(&b, format, r.label, r.cell(p), r.cell(u))
	}
	return b.String()
}

func gauge(n, of int) string {
	return strings.Repeat("█", n) + strings.Repeat("·", max(0, of-n)) + " " + strconv.Itoa(n)
}

func outOf[N int | int64](part, whole N) string { return fmt.Sprintf("%d of %d", part, whole) }
