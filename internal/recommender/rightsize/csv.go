package rightsize

import (
	"encoding/csv"
	"io"
	"strings"

	"github.com/holdfast-k8s/holdfast/internal/recommender/history"
	"github.com/holdfast-k8s/holdfast/internal/recommender/present"
)

// WriteCSV writes the rows for a spreadsheet. Memory is in MiB, since one shows a number of bytes as 1.07E+09.
func (p *Plan) WriteCSV(w io.Writer) error {
	var (
		units  = present.Each[string]{"cores", "mib"}
		scale  = present.Each[float64]{1000, 1 << 20}
		header = []string{"name", "namespace", "kind", "workload", "container", "pods", "history_days"}
	)
	for _, r := range present.Resources {
		for _, column := range []string{"request", "limit", "recommended", "new_request", "new_limit", "added"} {
			header = append(header, strings.Join([]string{string(r.Name()), column, units[r]}, "_"))
		}
	}
	rows := [][]string{append(header, "added_cost_a_month", "notes")}
	for _, row := range p.sorted() {
		// What is not known is empty, never zero.
		known := func(x float64) string {
			if row.workload == nil {
				return ""
			}
			return number(x, 3)
		}
		cells := []string{row.name, "", "", "", row.container}
		if w := row.workload; w != nil {
			cells = []string{row.name, w.Namespace, w.Kind, w.Name, row.container}
		}
		for i, name := range cells {
			cells[i] = history.FormatName(name)
		}
		cells = append(cells, known(row.pods), number(row.history.Hours()/24, 2))
		for _, r := range present.Resources {
			c := row.changes[r]
			for _, n := range []int64{c.now.Request, c.now.Limit, c.wanted, c.then.Request, c.then.Limit} {
				if cells = append(cells, ""); n != 0 {
					cells[len(cells)-1] = number(float64(n)/scale[r], 3)
				}
			}
			cells = append(cells, known(row.added()[r]*perUnit[r]/scale[r]))
		}
		cost := ""
		if p.priced() {
			cost = known(p.prices.month(row.added()))
		}
		rows = append(rows, append(cells, cost, row.noteNames(" ")))
	}
	return csv.NewWriter(w).WriteAll(rows)
}
