// Package scorecard presents a backtest: as a table, as data, and as a page with plots.
package scorecard

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/holdfast-k8s/holdfast/internal/recommender/backtest"
	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

// A Card collects the results of a backtest. It keeps no samples.
type Card struct {
	// Stock is how the stock recommender was set.
	Stock backtest.StockOptions
	// Plots must be set before the first Add, if WritePage will be called.
	Plots bool

	workloads []workload
	skipped   []Skipped
}

type workload struct {
	name   string
	result backtest.Result
	// present has the present requests in the place of stock, and no score for a resource that has none.
	present backtest.Result
	plots   []plot
}

// Skipped is a workload that could not be scored.
type Skipped struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

// Add records the result of backtest.Run for these samples. The page compares it with the
// present request too, of which either amount may be sizing.Missing.
func (c *Card) Add(name string, samples []sizing.Sample, result backtest.Result, present sizing.Resources) {
	w := workload{name: name, result: backtest.Result{
		Mode:     result.Mode,
		Holdfast: backtest.Outcome{Scores: result.Holdfast.Scores},
		Stock:    backtest.Outcome{Scores: result.Stock.Scores},
	}}
	if c.Plots {
		fixed := backtest.Fixed(samples, present)
		w.plots = []plot{newPlot(cpu, samples, result, fixed), newPlot(memory, samples, result, fixed)}
		w.present.Stock.Scores = fixed.Scores
		if fixed.CPU.Samples > 0 {
			w.present.Holdfast.CPU = result.Holdfast.CPU
		}
		if fixed.Memory.Samples > 0 {
			w.present.Holdfast.Memory = result.Holdfast.Memory
		}
	}
	c.workloads = append(c.workloads, w)
}

// Skip records why a workload has no result.
func (c *Card) Skip(name string, reason error) {
	c.skipped = append(c.skipped, Skipped{name, reason.Error()})
}

// Data is a card for other programs to read. Shares are from 0 to 1.
type Data struct {
	Summary   Comparisons  `json:"summary"`
	Workloads []NamedScore `json:"workloads"`
	Skipped   []Skipped    `json:"skipped,omitempty"`
}

// A NamedScore is the result of one workload.
type NamedScore struct {
	Name string `json:"name"`
	Comparisons
}

// Comparisons has nil for a resource without a scored sample.
type Comparisons struct {
	CPU    *Comparison `json:"cpu,omitempty"`
	Memory *Comparison `json:"memory,omitempty"`
	// Updates is nil unless the backtest was through the updater.
	Updates *Updates `json:"updates,omitempty"`
}

// Updates are the evictions or resizes of a pod in a day.
type Updates struct {
	Mode     backtest.Mode `json:"mode"`
	Holdfast float64       `json:"holdfast"`
	Stock    float64       `json:"stock"`
}

func (u Updates) String() string {
	what := "Evictions"
	if u.Mode == backtest.InPlace {
		what = "Resizes"
	}
	return fmt.Sprintf("%s of a pod in a day: %.2f with holdfast, and %.2f with stock.", what, u.Holdfast, u.Stock)
}

// A Comparison is how both recommenders fared with one resource.
type Comparison struct {
	Samples  int     `json:"samples"`
	Holdfast Figures `json:"holdfast"`
	Stock    Figures `json:"stock"`
	// Reserved is all that holdfast requested, as a ratio to stock.
	Reserved float64 `json:"reserved"`
}

// Figures are those of a [backtest.Score].
type Figures struct {
	Slack   float64 `json:"slack"`
	Overrun float64 `json:"overrun"`
	Changes float64 `json:"changes"`
}

// Data returns the scores.
func (c *Card) Data() Data {
	data := Data{Skipped: c.skipped}
	var results []backtest.Result
	for _, w := range c.workloads {
		results = append(results, w.result)
		data.Workloads = append(data.Workloads, NamedScore{w.name, compare(w.result)})
	}
	data.Summary = compare(results...)
	return data
}

func compare(results ...backtest.Result) Comparisons {
	one := func(holdfast, stock backtest.Score, reserved float64) *Comparison {
		if holdfast.Samples == 0 {
			return nil
		}
		figures := func(s backtest.Score) Figures { return Figures{s.Slack, s.Overrun, s.Changes} }
		return &Comparison{holdfast.Samples, figures(holdfast), figures(stock), reserved}
	}
	s := backtest.Summarize(results)
	c := Comparisons{CPU: one(s.Holdfast.CPU, s.Stock.CPU, s.Reserved.CPU), Memory: one(s.Holdfast.Memory, s.Stock.Memory, s.Reserved.Memory)}
	if len(results) > 0 && results[0].Mode != backtest.Hourly {
		c.Updates = &Updates{results[0].Mode, s.Holdfast.Updates, s.Stock.Updates}
	}
	return c
}

// rows returns the cells of a table of both resources, without its header. c compares
// holdfast with other. Where present has a resource, that gets a third row.
func (c Comparisons) rows(other string, present Comparisons) [][]string {
	var rows [][]string
	add := func(r resource, c, present *Comparison) {
		if c == nil {
			return
		}
		row := func(who string, f Figures, reserved float64) []string {
			return []string{r.name, who, fmt.Sprintf("%.1f%%", 100*f.Slack), fmt.Sprintf("%.2f%%", 100*f.Overrun),
				fmt.Sprintf("%.2f", f.Changes), fmt.Sprintf("%.2f", reserved)}
		}
		rows = append(rows, row("holdfast", c.Holdfast, c.Reserved), row(other, c.Stock, 1))
		if present != nil {
			rows = append(rows, row(againstPresent.row, present.Stock, c.Reserved/present.Reserved))
		}
	}
	add(cpu, c.CPU, present.CPU)
	add(memory, c.Memory, present.Memory)
	return rows
}

// WriteTable writes the summary for a terminal.
func (d Data) WriteTable(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "RESOURCE\tRECOMMENDER\tSLACK\tOVERRUN\tCHANGES/DAY\tRESERVED")
	for _, row := range d.Summary.rows(againstStock.row, Comparisons{}) {
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	fmt.Fprintf(table, "\nWorkloads scored: %d of %d. Overrun is the share of samples for CPU, and of days for memory.\n",
		len(d.Workloads), len(d.Workloads)+len(d.Skipped))
	if d.Summary.Updates != nil {
		fmt.Fprintln(table, d.Summary.Updates)
	}
	return table.Flush()
}
