package scorecard

import (
	_ "embed"
	"html/template"
	"io"

	"github.com/holdfast-k8s/holdfast/internal/recommender/backtest"
)

//go:embed page.html
var pageTemplate string

type page struct {
	Stock    backtest.StockOptions
	Verdicts []verdict
	// Updates is nil if requests were set every hour.
	Updates    *Updates
	HasPresent bool
	Sections   []section
	Skipped    []Skipped
}

type section struct {
	NamedScore
	// StockBetter and PresentBetter name the resources in which holdfast did worse than that.
	StockBetter, PresentBetter string
	Rows                       [][]string
	Plots                      []plot
}

// WritePage writes one HTML page, which loads nothing else.
func (c *Card) WritePage(w io.Writer) error {
	// It is parsed here so that no other command pays for it at its start.
	t, err := template.New("page").Parse(pageTemplate)
	if err != nil {
		return err
	}
	data := c.Data()
	p := page{Stock: c.Stock, Updates: data.Summary.Updates, Skipped: data.Skipped}
	var stock, present []backtest.Result
	for i, w := range c.workloads {
		score, againstNow := data.Workloads[i], compare(w.present)
		p.Sections = append(p.Sections, section{score, score.lost(), againstNow.lost(), score.rows(againstStock.row, againstNow), w.plots})
		if stock = append(stock, w.result); againstNow != (Comparisons{}) {
			present = append(present, w.present)
		}
	}
	p.Verdicts = []verdict{againstStock.verdict(stock)}
	if p.HasPresent = len(present) > 0; p.HasPresent {
		p.Verdicts = append(p.Verdicts, againstPresent.verdict(present))
	}
	return t.Execute(w, p)
}
