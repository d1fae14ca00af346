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
	Summary  [][]string
	Sections []section
	Skipped  []Skipped
}

type section struct {
	NamedScore
	Rows  [][]string
	Plots []plot
}

// WritePage writes one HTML page, which loads nothing else.
func (c *Card) WritePage(w io.Writer) error {
	// It is parsed here so that no other command pays for it at its start.
	t, err := template.New("page").Parse(pageTemplate)
	if err != nil {
		return err
	}
	data := c.Data()
	p := page{Stock: c.Stock, Summary: data.Summary.rows(), Skipped: data.Skipped}
	for i, score := range data.Workloads {
		p.Sections = append(p.Sections, section{score, score.rows(), c.workloads[i].plots})
	}
	return t.Execute(w, p)
}
