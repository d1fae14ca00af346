package outage

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// parseNodes reads a list such as zone-a,4,7-9. The cluster has total nodes by then.
func (l Layout) parseNodes(text string, total int) ([]int, error) {
	var nodes []int
	for item := range strings.SplitSeq(text, ",") {
		named, err := l.parseNodeItem(item, total)
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, named...)
		slices.Sort(nodes)
		nodes = slices.Compact(nodes)
	}
	return nodes, nil
}

func (l Layout) parseNodeItem(item string, total int) ([]int, error) {
	if item == "all" {
		return sequence(0, l.Workers, 1), nil
	}
	if name, ok := strings.CutPrefix(item, "zone-"); ok {
		zone := slices.Index(l.ZoneNames(), name)
		if zone < 0 || zone >= l.Workers {
			return nil, fmt.Errorf("no worker is in zone %q", name)
		}
		return sequence(zone, l.Workers, l.Zones), nil
	}
	from, to, isRange := strings.Cut(item, "-")
	if !isRange {
		to = from
	}
	first, firstErr := strconv.Atoi(from)
	last, lastErr := strconv.Atoi(to)
	switch {
	case firstErr != nil || lastErr != nil || first > last:
		return nil, fmt.Errorf("%q is not all, a zone such as zone-a, a node's number or a range such as 0-4", item)
	case last >= total:
		return nil, fmt.Errorf("there is no node %d: the last is %d", last, total-1)
	}
	return sequence(first, last+1, 1), nil
}

func sequence(first, end, stride int) []int {
	var numbers []int
	for i := first; i < end; i += stride {
		numbers = append(numbers, i)
	}
	return numbers
}

func (l Layout) formatNodes(nodes []int) string {
	if slices.Equal(nodes, sequence(0, l.Workers, 1)) {
		return "all"
	}
	for zone, name := range l.ZoneNames() {
		if len(nodes) > 1 && slices.Equal(nodes, sequence(zone, l.Workers, l.Zones)) {
			return "zone-" + name
		}
	}
	var items []string
	for len(nodes) > 0 {
		run := 1
		for run < len(nodes) && nodes[run] == nodes[0]+run {
			run++
		}
		item := strconv.Itoa(nodes[0])
		if run > 1 {
			item += "-" + strconv.Itoa(nodes[run-1])
		}
		items, nodes = append(items, item), nodes[run:]
	}
	return strings.Join(items, ",")
}
