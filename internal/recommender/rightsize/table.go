package rightsize

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/holdfast-k8s/holdfast/internal/recommender/advice"
	"github.com/holdfast-k8s/holdfast/internal/recommender/present"
)

// WriteTable writes the plan for a terminal.
func (p *Plan) WriteTable(w io.Writer) error {
	var text strings.Builder
	if !p.Compares() {
		p.writeFigures(&text)
	} else {
		p.writeChanges(&text)
		p.writeTotals(&text)
	}
	_, err := io.WriteString(w, text.String())
	return err
}

// align writes rows of cells, without spaces at their ends.
func align(text *strings.Builder, rows [][]string) {
	var aligned strings.Builder
	table := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, cells := range rows {
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	_ = table.Flush() // A strings.Builder does not fail.
	for line := range strings.Lines(aligned.String()) {
		text.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
}

// amount uses one unit for each resource, and rounds memory up to it.
func amount(r present.Resource, n int64) string {
	switch {
	case n == 0:
		return "-"
	case r == present.CPU:
		return fmt.Sprintf("%dm", n)
	}
	return fmt.Sprintf("%dMi", roundUp(n, 1<<20)>>20)
}

// writeFigures is for a plan without present requests.
func (p *Plan) writeFigures(text *strings.Builder) {
	rows := [][]string{{"WORKLOAD", "CPU", "LOWER", "UPPER", "MEMORY", "LOWER", "UPPER"}}
	for _, row := range p.rows {
		cells := []string{row.name}
		for r, f := range []advice.Figures{present.CPU: row.figures.CPU, present.Memory: row.figures.Memory} {
			for _, n := range []int64{f.Target, f.Lower, f.Upper} {
				cells = append(cells, amount(present.Resource(r), n))
			}
		}
		rows = append(rows, cells)
	}
	align(text, rows)
}

// ShortHistories returns the names of the containers that have too little usage to go by.
func (p *Plan) ShortHistories() (names []string) {
	for _, row := range p.rows {
		if slices.Contains(row.notes, shortHistory) {
			names = append(names, row.name)
		}
	}
	return names
}

func (p *Plan) priced() bool { return p.prices != Prices{} }

func (p *Plan) writeChanges(text *strings.Builder) {
	header := []string{"WORKLOAD", "PODS", "CPU REQUEST", "CPU LIMIT", "MEMORY REQUEST", "MEMORY LIMIT", "CORES", "GIB"}
	if p.priced() {
		header = append(header, "A MONTH")
	}
	rows := [][]string{append(header, "NOTES")}
	for _, row := range p.sorted() {
		cells := []string{row.name, "-"}
		if row.workload != nil {
			cells[1] = number(row.pods, 2)
		}
		for _, r := range present.Resources {
			c := row.changes[r]
			request := transition(r, c.now.Request, c.then.Request)
			if c.now.Request == c.then.Request && c.wanted != 0 && c.wanted != c.now.Request {
				request += " (" + amount(r, c.wanted) + ")"
			}
			cells = append(cells, request, transition(r, c.now.Limit, c.then.Limit))
		}
		added := row.added()
		cells = append(cells, row.signed(added[present.CPU]), row.signed(added[present.Memory]))
		if p.priced() {
			cells = append(cells, row.signed(p.prices.month(added)))
		}
		rows = append(rows, append(cells, row.noteNames(",")))
	}
	align(text, rows)
}

func transition(r present.Resource, now, then int64) string {
	switch now {
	case then:
		return amount(r, now)
	case 0:
		return "none -> " + amount(r, then)
	}
	return amount(r, now) + " -> " + amount(r, then)
}

// number has up to so many decimals.
func number(x float64, decimals int) string {
	scale := math.Pow10(decimals)
	return strconv.FormatFloat(math.Round(x*scale)/scale, 'f', -1, 64)
}

func (r row) signed(x float64) string {
	switch {
	case r.workload == nil:
		return "-"
	case x == 0:
		return "0"
	}
	return fmt.Sprintf("%+.2f", x)
}

func (p *Plan) writeTotals(text *strings.Builder) {
	var (
		now, saved, added present.Each[float64]
		flagged           [len(notes)]int
		changed           int
	)
	for _, row := range p.rows {
		for _, r := range present.Resources {
			now[r] += row.total(func(c change) int64 { return c.now.Request })[r]
			saved[r] += max(-row.added()[r], 0)
			added[r] += max(row.added()[r], 0)
		}
		for _, n := range row.notes {
			flagged[n]++
		}
		if row.changed() {
			changed++
		}
	}
	fmt.Fprintf(text, "\nRows to change: %d of %d. A request in brackets is what usage calls for, where the present one stays.\n\n", changed, len(p.rows))
	rows := [][]string{{"OVER ALL PODS", "NOW", "SAVED", "ADDED", "THEN"}}
	total := func(title string, now, saved, added float64) {
		cells := []string{title}
		for _, x := range []float64{now, saved, added, now - saved + added} {
			cells = append(cells, fmt.Sprintf("%.2f", x))
		}
		rows = append(rows, cells)
	}
	total("Cores", now[present.CPU], saved[present.CPU], added[present.CPU])
	total("GiB of memory", now[present.Memory], saved[present.Memory], added[present.Memory])
	if p.priced() {
		total("Cost a month", p.prices.month(now), p.prices.month(saved), p.prices.month(added))
	}
	align(text, rows)

	rows = [][]string{{}, {"NOTE", "ROWS", "MEANING"}}
	for n, count := range flagged {
		if count > 0 {
			rows = append(rows, []string{notes[n].name, strconv.Itoa(count), notes[n].meaning})
		}
	}
	if len(rows) > 2 {
		align(text, rows)
	}
}
