package outage

import (
	"fmt"
	"strconv"
	"strings"
)

// String returns the text from which [Parse] gives s again, but for its lines' numbers.
func (s Scenario) String() string {
	var text strings.Builder
	if s.Title != "" {
		fmt.Fprintln(&text, "outage", s.Title)
	}
	fmt.Fprintln(&text, "setups", formatSetups(s.Setups))
	if s.Real {
		fmt.Fprintln(&text, "real")
	}
	fmt.Fprintln(&text, "nodes", s.Workers)
	if s.Zones > 0 {
		fmt.Fprintln(&text, "zones", s.Zones)
	}
	switch {
	case s.ControlPlaneWorkloads:
		fmt.Fprintln(&text, "control-plane", s.ControlPlane, "workloads")
	case s.ControlPlane > 0:
		fmt.Fprintln(&text, "control-plane", s.ControlPlane)
	}
	if s.PodsPerNode > 1 {
		fmt.Fprintln(&text, "pods", s.PodsPerNode)
	}
	if s.Renewal != (Span{}) {
		fmt.Fprintln(&text, "renewal", s.Renewal)
	}
	if len(s.Sentinel.Writers) > 0 {
		fmt.Fprintln(&text, "writers", s.formatNodes(s.Sentinel.Writers))
	}
	if s.Sentinel.MaxHold != (Span{}) {
		fmt.Fprintln(&text, "max-hold", s.Sentinel.MaxHold)
	}
	if s.Sentinel.Limit != "" {
		fmt.Fprintln(&text, "limit", s.Sentinel.Limit)
	}
	fmt.Fprintln(&text)
	for _, step := range s.Steps {
		if len(step.Only) > 0 {
			fmt.Fprintf(&text, "%s: ", formatSetups(step.Only))
		}
		fmt.Fprintln(&text, s.FormatStep(step))
	}
	return text.String()
}

func formatSetups(setups []Setup) string {
	return strings.Trim(fmt.Sprint(setups), "[]")
}

// FormatStep returns a step's text, without its setups.
func (l Layout) FormatStep(step Step) string {
	words := []string{string(step.Verb)}
	for _, operand := range operands[step.Verb] {
		switch operand {
		case nodesOperand:
			words = append(words, l.formatNodes(step.Nodes))
		case countOperand:
			words = append(words, strconv.Itoa(step.Count))
		case spanOperand:
			words = append(words, step.Span.String())
		case conditionOperand:
			words = append(words, l.formatCondition(step.Condition))
		}
	}
	return strings.Join(words, " ")
}

func (l Layout) formatCondition(condition Condition) string {
	var comparisons []string
	for _, c := range condition {
		comparisons = append(comparisons, fmt.Sprintf("%s %s %d", l.formatCount(c), c.Operator, c.Value))
	}
	return strings.Join(comparisons, " or ")
}

// formatCount returns the left side of c.
func (l Layout) formatCount(c Comparison) string {
	if len(c.Nodes) == 0 {
		return string(c.Quantity)
	}
	return string(c.Quantity) + " " + l.formatNodes(c.Nodes)
}
