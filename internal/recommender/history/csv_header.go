package history

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A column is one that means something. A CSVWriter writes those before namespaceColumn.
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

// otherNames are folded, and count where a header lacks the column's own name. The group is the unit.
var otherNames = [columnCount]*regexp.Regexp{
	timestampColumn: regexp.MustCompile(`^(?:time|datetime|ts|unixtime|epoch|timestamp)(?:utc|s|seconds|ms)?$`),
	workloadColumn:  regexp.MustCompile(`^workloadname$`),
	cpuColumn:       regexp.MustCompile(`^cpu(?:usage|used)?(|cores?|m|millis|millicores?|millicpu|mcores?|mcpu|nanocores?)$`),
	memoryColumn:    regexp.MustCompile(`^mem(?:ory)?(?:usage|used|workingset)?(|b|bytes?|[kmgt](?:i|b|ib))$`),
	namespaceColumn: regexp.MustCompile(`^(?:k8s)?namespace(?:name)?$`),
	containerColumn: regexp.MustCompile(`^(?:k8s)?container(?:name)?$`),
	podColumn:       regexp.MustCompile(`^(?:k8s)?pod(?:name)?$`),
}

// mentions find a column that is probably usage, though its name does not say in what form.
var (
	mentions = map[column]*regexp.Regexp{cpuColumn: regexp.MustCompile(`cpu|core`), memoryColumn: regexp.MustCompile(`^mem|memory|^ram|^rss`)}
	notUsage = regexp.MustCompile(`request|limit|capacity|provisioned|throttl`)
)

// maxTitleLines is how far down the header is looked for.
const maxTitleLines = 100

// A header says how the rows below it are laid out.
type header struct {
	line      int
	separator rune
	cells     []string
	// index is where each column is, or -1.
	index [columnCount]int
	// cpuUnit and memoryUnit are those of a number that has none. They are empty where the header names none.
	cpuUnit, memoryUnit string
}

// findHeader reads past the first line that names all required columns.
func findHeader(lines *bufio.Reader) (header, error) {
	var nearest header
	lacking, empty := nearest.locate(), true
	for line := 1; line <= maxTitleLines; line++ {
		content, err := lines.ReadString('\n')
		if err != nil && !errors.Is(err, io.EOF) {
			return header{}, fmt.Errorf("line %d: %w", line, err)
		}
		empty = empty && strings.TrimSpace(content) == ""
		for _, separator := range ",;\t|" {
			h := header{line: line, separator: separator}
			h.cells, _ = h.rows(strings.NewReader(content)).Read() // A title need not be CSV.
			missing := h.locate()
			if len(missing) == 0 {
				return h, h.check()
			} else if len(missing) < len(lacking) {
				nearest, lacking = h, missing
			}
		}
	}
	switch {
	case empty:
		return header{}, errors.New("the file is empty")
	case nearest.line > 0:
		return header{}, fmt.Errorf("line %d: the header lacks %s; it has %.200q%s",
			nearest.line, strings.Join(lacking, ", and "), strings.Join(nearest.cells, ", "), nearest.hint())
	}
	return header{}, fmt.Errorf("none of the first %d lines is a header with the columns %s, in UTF-8",
		maxTitleLines, strings.Join(columnNames[:namespaceColumn], ", "))
}

// candidates returns the cells that could be a column.
func (h *header) candidates(c column) []int {
	var own, other []int
	for i, cell := range h.cells {
		if name := fold(cell); name == fold(columnNames[c]) {
			own = append(own, i)
		} else if otherNames[c].MatchString(name) {
			other = append(other, i)
		}
	}
	if own != nil {
		return own
	}
	return other
}

func (h *header) has(c column) bool { return h.index[c] >= 0 }

// title returns a column's name as the file has it, if that is safe to print.
func (h *header) title(c column) string {
	if name := strings.TrimSpace(h.cells[h.index[c]]); len(name) <= 60 && printable(name) && utf8.ValidString(name) {
		return name
	}
	return columnNames[c]
}

// locate sets the index and the units, and returns what a header must have and this one lacks.
func (h *header) locate() (missing []string) {
	for c := range columnCount {
		h.index[c] = append(h.candidates(c), -1)[0]
	}
	// In kubectl top, NAME is the pod, or the container where there is a POD too.
	if name := slices.IndexFunc(h.cells, func(cell string) bool { return fold(cell) == "name" }); !h.has(workloadColumn) {
		if !h.has(podColumn) {
			h.index[podColumn] = name
		} else if !h.has(containerColumn) {
			h.index[containerColumn] = name
		}
	}
	h.cpuUnit, h.memoryUnit = h.unit(cpuColumn), h.unit(memoryColumn)

	if !h.has(timestampColumn) {
		missing = append(missing, "timestamp")
	}
	if !h.has(workloadColumn) && !h.has(podColumn) {
		missing = append(missing, "workload or pod")
	}
	if !h.has(cpuColumn) && !h.has(memoryColumn) {
		missing = append(missing, "cpu_cores or memory_bytes")
	}
	return missing
}

// unit returns the unit in a column's name, as a cell would have it.
func (h *header) unit(c column) string {
	if !h.has(c) {
		return ""
	}
	switch name := otherNames[c].FindStringSubmatch(fold(h.cells[h.index[c]]))[1]; {
	case name == "":
		return ""
	case c == cpuColumn:
		return map[byte]string{'c': "cores", 'm': "m", 'n': "n"}[name[0]]
	case name[0] == 'b':
		return "bytes"
	case name[1] == 'i':
		return strings.ToUpper(name[:1]) + "i"
	default:
		return map[byte]string{'k': "k", 'm': "M", 'g': "G", 't': "T"}[name[0]]
	}
}

// check refuses a header whose columns could be taken in two ways, or would be left out by mistake.
func (h *header) check() error {
	for c := range columnCount {
		if found := h.candidates(c); len(found) > 1 {
			return fmt.Errorf("line %d: the header has the column %s twice, as %.60q and %.60q", h.line, columnNames[c], h.cells[found[0]], h.cells[found[1]])
		}
		for _, cell := range h.cells {
			if name := fold(cell); !h.has(c) && mentions[c] != nil && mentions[c].MatchString(name) && !notUsage.MatchString(name) {
				return fmt.Errorf("line %d: the column %.60q is not known; if it is usage, name it with its unit, as in %s", h.line, cell, unitExamples[c])
			}
		}
	}
	return nil
}

var unitExamples = map[column]string{cpuColumn: "cpu_cores or cpu_millicores", memoryColumn: "memory_bytes or memory_mib"}

// hint says how to mend the two forms in which Grafana exports a panel.
func (h *header) hint() string {
	switch {
	case h.has(cpuColumn) || h.has(memoryColumn):
		return ""
	case slices.ContainsFunc(h.cells, func(cell string) bool { return strings.HasPrefix(fold(cell), "value") }):
		return "; rename each Value column to what it holds, cpu_cores or memory_bytes"
	case h.has(timestampColumn) && len(h.cells) > 1 && !h.has(workloadColumn) && !h.has(podColumn):
		return "; if that is a column for each pod, export a row for each pod and time instead (in Grafana, with the transformation " +
			`"Series to rows"), and name the columns timestamp, pod, and cpu_cores or memory_bytes`
	}
	return ""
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
	if !h.has(c) {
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
