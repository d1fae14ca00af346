package history

import (
	"bufio"
	"cmp"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

const (
	maxLines = 50_000_000
	// maxStreams bounds the containers of all pods in a file.
	maxStreams = 200_000
	maxSpan    = 3653 * 24 * time.Hour

	progressRows = 1 << 16
)

// CSVOptions say how to read a file.
type CSVOptions struct {
	// Zone is for times that name none. Nil makes such a time an error.
	Zone *time.Location
	// Progress, unless nil, is told now and then how many rows have been read.
	Progress func(rows int)
}

// ReadCSV reads usage from a table, plain or gzipped, with the columns timestamp, workload
// or pod, and cpu_cores or memory_bytes, and optionally namespace and container.
// The order of the rows changes nothing. An error names the line at fault.
func ReadCSV(r io.Reader, o CSVOptions) (Source, error) {
	text, err := newText(r)
	if err != nil {
		return nil, err
	}
	lines := bufio.NewReader(text)
	h, err := findHeader(lines)
	if err != nil {
		return nil, err
	}
	t := table{header: h, zone: o.Zone, byCells: map[streamName]*stream{}, streams: map[streamName]*stream{}}
	rows := h.rows(lines)
	for count, line := 1, h.line; ; count++ {
		text.sinceRow = 0
		row, err := rows.Read()
		if errors.Is(err, io.EOF) {
			return t.source()
		} else if syntax, ok := errors.AsType[*csv.ParseError](err); ok {
			return nil, fmt.Errorf("line %d: %w", h.line+syntax.StartLine, syntax.Err)
		} else if err != nil {
			return nil, fmt.Errorf("after line %d: %w", line, err)
		}
		below, _ := rows.FieldPos(0)
		line = h.line + below
		if err := t.add(row, line); err != nil {
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
		if o.Progress != nil && count%progressRows == 0 {
			o.Progress(count)
		}
	}
}

// A stream is the rows of one container of one pod.
type stream struct{ points []point }

// A streamName has a kind only where the workload is taken from the name of the pod.
type streamName struct{ namespace, workload, kind, container, pod string }

func (n streamName) compare(m streamName) int {
	return cmp.Or(cmp.Compare(n.namespace, m.namespace), cmp.Compare(n.workload, m.workload), cmp.Compare(n.kind, m.kind),
		cmp.Compare(n.container, m.container), cmp.Compare(n.pod, m.pod))
}

// A table collects the rows of a file.
type table struct {
	header
	zone *time.Location
	// byCells finds a stream by its cells, which saves checking them in every row.
	byCells, streams map[streamName]*stream
	bare             bareNumbers
	spellings        [columnCount]spellings
}

func (t *table) add(row []string, line int) error {
	switch {
	case line > maxLines:
		return errors.New("the file is over the limit of 50 million lines")
	case t.skips(row):
		return nil
	case len(row) > len(t.cells):
		return fmt.Errorf("the row has %d cells and the header %d; is there a %q without quotes in a number or a name?",
			len(row), len(t.cells), t.separator)
	case len(row) < len(t.cells):
		return fmt.Errorf("the row has only %d of the header's %d cells", len(row), len(t.cells))
	}
	var (
		p   = point{line: int32(line)}
		err error
	)
	if p.at, err = parseTimestamp(t.cell(row, timestampColumn), t.zone); err != nil {
		return t.cellError(row, timestampColumn, err)
	}
	// Spreadsheets separate cells with semicolons where the comma is the decimal mark.
	decimalComma := t.separator == ';'
	if p.cpu, err = parseCPU(t.cell(row, cpuColumn), notation{t.cpuUnit, decimalComma}); err != nil {
		return t.cellError(row, cpuColumn, err)
	}
	if p.memory, err = parseMemory(t.cell(row, memoryColumn), notation{t.memoryUnit, decimalComma}); err != nil {
		return t.cellError(row, memoryColumn, err)
	}
	t.bare.note(&t.header, row, p)
	s, err := t.stream(row)
	if err == nil && (p.cpu != sizing.Missing || p.memory != sizing.Missing) {
		s.points = append(s.points, p)
	}
	return err
}

func (t *table) cellError(row []string, c column, err error) error {
	return fmt.Errorf("%s %.60q %w", t.title(c), t.cell(row, c), err)
}

func (t *table) stream(row []string) (*stream, error) {
	cells := streamName{t.cell(row, namespaceColumn), t.cell(row, workloadColumn), "", t.cell(row, containerColumn), t.cell(row, podColumn)}
	if s := t.byCells[cells]; s != nil {
		return s, nil
	}
	if len(t.byCells) == maxStreams {
		return nil, errors.New("the file is over the limit of 200,000 workloads, or containers of pods")
	}
	var name streamName
	for _, part := range []struct {
		column
		cell, name *string
	}{
		{namespaceColumn, &cells.namespace, &name.namespace},
		{workloadColumn, &cells.workload, &name.workload},
		{containerColumn, &cells.container, &name.container},
		{podColumn, &cells.pod, &name.pod},
	} {
		*part.cell = strings.Clone(*part.cell) // Or it would keep its whole row alive.
		var err error
		if t.spellings[part.column] == nil {
			t.spellings[part.column] = spellings{}
		}
		if *part.name, err = parseName(*part.cell); err == nil {
			err = t.spellings[part.column].add(*part.name)
		}
		if err != nil {
			return nil, t.cellError(row, part.column, err)
		}
	}
	switch {
	case t.has(workloadColumn) && name.workload == "":
		return nil, errors.New("the workload is empty")
	case t.has(workloadColumn):
	case name.pod == "":
		return nil, errors.New("the pod is empty")
	default:
		w := WorkloadOf(name.pod)
		name.workload, name.kind = w.Name, w.Kind
	}
	if t.streams[name] == nil {
		t.streams[name] = new(stream)
	}
	t.byCells[cells] = t.streams[name]
	return t.streams[name], nil
}

func (t *table) source() (Source, error) {
	names := slices.SortedFunc(maps.Keys(t.streams), streamName.compare)
	// An export of cAdvisor's series also has each pod's total, and its pause container.
	notContainer := func(n streamName) bool { return n.container == "" || n.container == "POD" }
	if !t.has(workloadColumn) && slices.ContainsFunc(names, func(n streamName) bool { return !notContainer(n) }) {
		names = slices.DeleteFunc(names, notContainer)
	}
	var ends []point
	for _, name := range names {
		s := t.streams[name]
		slices.SortFunc(s.points, point.compare)
		if err := s.checkRepeats(name.workload); err != nil {
			return nil, err
		}
		if len(s.points) > 0 {
			ends = append(ends, s.points[0], s.points[len(s.points)-1])
		}
	}
	if len(ends) == 0 {
		return nil, fmt.Errorf("there is no usage below the header in line %d", t.line)
	}
	switch first, last := slices.MinFunc(ends, point.compare), slices.MaxFunc(ends, point.compare); {
	case last.at-first.at > int64(maxSpan):
		return nil, fmt.Errorf("lines %d and %d: the timestamps are over the limit of 10 years apart", first.line, last.line)
	case likeSerialDate(first.at) && likeSerialDate(last.at):
		return nil, fmt.Errorf("line %d: the timestamps look like a spreadsheet's day numbers; export them as Unix time or RFC 3339", first.line)
	}

	if err := t.bare.check(&t.header); err != nil {
		return nil, err
	}
	return t.entries(names), nil
}

func (t *table) entries(names []streamName) Source {
	// A column that is the same throughout tells nothing apart, and stays out of the names.
	oneNamespace := names[0].namespace == names[len(names)-1].namespace
	oneContainer := !slices.ContainsFunc(names, func(n streamName) bool { return n.container != names[0].container })
	var source Source
	for _, namespace := range runs(names, func(a, b streamName) bool { return a.namespace == b.namespace }) {
		var ids []Workload
		for _, n := range namespace {
			ids = append(ids, Workload{n.kind, n.workload})
		}
		titles := titles(ids)
		title := func(n streamName) string {
			if oneNamespace {
				n.namespace = ""
			}
			if oneContainer {
				n.container = ""
			}
			return seriesName(n.namespace, titles[Workload{n.kind, n.workload}], n.container)
		}
		for _, workload := range runs(namespace, func(a, b streamName) bool { return a.workload == b.workload && a.kind == b.kind }) {
			load := func(context.Context) ([]Series, error) {
				var series []Series
				for _, container := range runs(workload, func(a, b streamName) bool { return a.container == b.container }) {
					var pods [][]sizing.Sample
					for _, pod := range container {
						pods = append(pods, peaks(t.streams[pod].points))
					}
					series = append(series, Series{title(container[0]), container[0].container, interleave(pods)})
				}
				return series, nil
			}
			source = append(source, Entry{Workload: workload[0].workload, Namespace: workload[0].namespace, Kind: workload[0].kind, Load: load})
		}
	}
	return source
}

// runs cuts names wherever two neighbours are not the same.
func runs(names []streamName, same func(a, b streamName) bool) [][]streamName {
	var all [][]streamName
	start := 0
	for i := range names {
		if i+1 == len(names) || !same(names[i], names[i+1]) {
			all, start = append(all, names[start:i+1]), i+1
		}
	}
	return all
}

// checkRepeats lets rows of one time repeat or complete each other. If they
// disagree, keeping either would make the result depend on the order of the rows.
func (s *stream) checkRepeats(workload string) error {
	var cpu, memory point // the latest rows that have one
	for _, p := range s.points {
		var other point
		if p.cpu != sizing.Missing {
			if cpu.at == p.at && cpu.cpu != p.cpu {
				other = cpu
			}
			cpu = p
		}
		if p.memory != sizing.Missing {
			if memory.at == p.at && memory.memory != p.memory && memory.line > 0 {
				other = memory
			}
			memory = p
		}
		if other.line > 0 {
			return fmt.Errorf("lines %d and %d: %q has two different usages at %s; remove one, or tell them apart with a pod, container or namespace column",
				other.line, p.line, workload, time.Unix(0, p.at).UTC().Format(time.RFC3339Nano))
		}
	}
	return nil
}
