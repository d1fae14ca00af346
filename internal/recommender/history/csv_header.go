package history

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"
)

// A column is one that means something. Those before namespaceColumn are required.
type column int

const (
	timestampColumn column = iota
	workloadColumn
	cpuColumn
	memoryColumn
	namespaceColumn
	containerColumn
	podColumn
	columnCount
)

var columnNames = [columnCount]string{"timestamp", "workload", "cpu_cores", "memory_bytes", "namespace", "container", "pod"}

// maxTitleLines is how far down the header is looked for.
const maxTitleLines = 100

// A header says how the rows below it are laid out.
type header struct {
	line      int
	separator rune
	cells     []string
	// index is where each column is, or -1.
	index [columnCount]int
}

// findHeader reads past the first line that names all required columns.
func findHeader(lines *bufio.Reader) (header, error) {
	var nearest header
	lacking, empty := columnNames[:namespaceColumn], true
	for line := 1; line <= maxTitleLines; line++ {
		content, err := lines.ReadString('\n')
		if err != nil && !errors.Is(err, io.EOF) {
			return header{}, fmt.Errorf("line %d: %w", line, err)
		}
		empty = empty && strings.TrimSpace(content) == ""
		for _, separator := range ",;\t|" {
			h := header{line: line, separator: separator}
			h.cells, _ = h.rows(strings.NewReader(content)).Read() // A title need not be CSV.
			missing, repeated := h.locate()
			switch {
			case len(missing) == 0 && repeated != "":
				return header{}, fmt.Errorf("line %d: the header has the column %s twice", line, repeated)
			case len(missing) == 0:
				return h, nil
			case len(missing) < len(lacking):
				nearest, lacking = h, missing
			}
		}
	}
	switch {
	case empty:
		return header{}, errors.New("the file is empty")
	case nearest.line > 0:
		return header{}, fmt.Errorf("line %d: the header lacks %s; it has %.200q",
			nearest.line, strings.Join(lacking, " and "), strings.Join(nearest.cells, ", "))
	}
	return header{}, fmt.Errorf("none of the first %d lines is a header with the columns %s, in UTF-8",
		maxTitleLines, strings.Join(lacking, ", "))
}

// locate sets the index.
func (h *header) locate() (missing []string, repeated string) {
	folded := make([]string, len(h.cells))
	for i, cell := range h.cells {
		folded[i] = fold(cell)
	}
	for c, name := range columnNames {
		i := slices.Index(folded, fold(name))
		h.index[c] = i
		if i < 0 && column(c) < namespaceColumn {
			missing = append(missing, name)
		} else if slices.Contains(folded[i+1:], fold(name)) {
			repeated = name
		}
	}
	return missing, repeated
}

// fold makes "CPU (cores)" and "cpu_cores" the same.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

func (h *header) rows(r io.Reader) *csv.Reader {
	rows := csv.NewReader(r)
	rows.Comma = h.separator
	rows.FieldsPerRecord = -1
	rows.ReuseRecord = true
	// Between tabs, it would swallow empty cells.
	rows.TrimLeadingSpace = h.separator != '\t'
	return rows
}

// cell returns a row's value in a column, which is empty if the file has no such column.
func (h *header) cell(row []string, c column) string {
	if h.index[c] < 0 {
		return ""
	}
	return strings.TrimSpace(row[h.index[c]])
}

// skips reports whether a row is empty, a comment, or the header again, as where
// two files were joined.
func (h *header) skips(row []string) bool {
	filled := func(cell string) bool { return strings.TrimSpace(cell) != "" }
	comment := strings.HasPrefix(row[0], "#") && (len(row) < len(h.cells) || !slices.ContainsFunc(row[1:], filled))
	return comment || !slices.ContainsFunc(row, filled) ||
		slices.EqualFunc(row, h.cells, func(a, b string) bool { return strings.TrimPrefix(a, "\ufeff") == b })
}
