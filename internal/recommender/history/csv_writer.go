package history

import (
	"encoding/csv"
	"fmt"
	"io"
	"strconv"

	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

// A CSVWriter writes what ReadCSV reads.
type CSVWriter struct{ rows *csv.Writer }

// NewCSVWriter starts a file with its header.
func NewCSVWriter(w io.Writer) CSVWriter {
	rows := csv.NewWriter(w)
	_ = rows.Write(columnNames[:namespaceColumn]) // An error stays, for Flush to return.
	return CSVWriter{rows}
}

// Write adds a row. An amount that is missing leaves its cell empty.
func (w CSVWriter) Write(name string, s sizing.Sample) error {
	row := [namespaceColumn]string{timestampColumn: strconv.FormatInt(s.At.Unix(), 10), workloadColumn: FormatName(name)}
	if fraction := s.At.Nanosecond(); fraction > 0 {
		row[timestampColumn] += fmt.Sprintf(".%09d", fraction)
	}
	if s.CPU != sizing.Missing {
		row[cpuColumn] = fmt.Sprintf("%d.%03d", s.CPU/1000, s.CPU%1000)
	}
	if s.Memory != sizing.Missing {
		row[memoryColumn] = strconv.FormatInt(s.Memory, 10)
	}
	return w.rows.Write(row[:])
}

// Flush writes what is still buffered.
func (w CSVWriter) Flush() error {
	w.rows.Flush()
	return w.rows.Error()
}
