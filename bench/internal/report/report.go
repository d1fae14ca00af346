// Package report prints a benchmark's figures and targets as Markdown.
package report

import (
	"fmt"
	"slices"
	"strings"
)

// An Outcome says how a target fared.
type Outcome string

// The outcomes.
const (
	Met    Outcome = "met"
	Missed Outcome = "**missed**"
	// NotJudged is for a run that lacks the figures that the target is about.
	NotJudged Outcome = "not judged"
)

// MetIf returns Met or Missed.
func MetIf(ok bool) Outcome {
	if ok {
		return Met
	}
	return Missed
}

// A Target is a claim, and whether the figures bear it out.
type Target struct {
	Claim   string
	Outcome Outcome
}

// A Report is the result of one scenario.
type Report struct {
	// Title names the work with its size, so that a scaled-down run shows as one.
	Title   string
	Columns []string
	Rows    [][]string
	Targets []Target
}

// AddRow adds a row of figures.
func (r *Report) AddRow(cells ...string) { r.Rows = append(r.Rows, cells) }

// AddTarget adds a target.
func (r *Report) AddTarget(claim string, outcome Outcome) {
	r.Targets = append(r.Targets, Target{claim, outcome})
}

// Missed reports whether any target was missed.
func (r *Report) Missed() bool {
	return slices.ContainsFunc(r.Targets, func(t Target) bool { return t.Outcome == Missed })
}

// Markdown returns the report as a section of a page.
func (r *Report) Markdown() string {
	var b strings.Builder
	fmt.Fprintf(&b, "### %s\n\n", r.Title)
	rule := slices.Repeat([]string{"---"}, len(r.Columns))
	for _, row := range append([][]string{r.Columns, rule}, r.Rows...) {
		fmt.Fprintf(&b, "| %s |\n", strings.Join(row, " | "))
	}
	b.WriteString("\n")
	for _, t := range r.Targets {
		fmt.Fprintf(&b, "- %s: %s\n", t.Claim, t.Outcome)
	}
	return b.String()
}
