package outage

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const (
	maxCount = 20000
	maxZones = 26
)

// Parse reads a scenario. An error begins with the name and the line.
func Parse(name, text string) (Scenario, error) {
	p := parser{Scenario: Scenario{Name: name, Layout: Layout{PodsPerNode: 1}}}
	for i, line := range strings.Split(text, "\n") {
		line, _, _ = strings.Cut(line, "#")
		if err := p.line(i+1, strings.Fields(line)); err != nil {
			return Scenario{}, fmt.Errorf("%s:%d: %w", name, i+1, err)
		}
	}
	if err := p.checkHeader(); err != nil {
		return Scenario{}, fmt.Errorf("%s: %w", name, err)
	}
	return p.Scenario, nil
}

type parser struct {
	Scenario
	joined int
}

func (p *parser) line(number int, words []string) error {
	if len(words) == 0 {
		return nil
	}
	isHeader, err := p.header(words[0], words[1:])
	switch {
	case isHeader && len(p.Steps) > 0:
		return fmt.Errorf("%s must come before the first step", words[0])
	case isHeader:
		return err
	}
	step, err := p.step(words)
	if err != nil {
		return err
	}
	step.Line = number
	if step.Verb == Join {
		if p.joined += step.Count; p.joined > maxCount {
			return fmt.Errorf("more than %d nodes join", maxCount)
		}
	}
	p.Steps = append(p.Steps, step)
	return nil
}

func (p *parser) header(key string, words []string) (isHeader bool, err error) {
	value := strings.Join(words, " ")
	switch key {
	case "outage":
		p.Title = value
	case "setups":
		p.Setups, err = parseSetups(words, Setups())
	case "real":
		if p.Real = true; value != "" {
			err = errors.New("real takes nothing after it")
		}
	case "nodes":
		p.Workers, err = parseCount(value, 1, maxCount)
	case "zones":
		p.Zones, err = parseCount(value, 1, maxZones)
	case "control-plane":
		value, p.ControlPlaneWorkloads = strings.CutSuffix(value, " workloads")
		p.ControlPlane, err = parseCount(value, 1, maxCount)
	case "pods":
		p.PodsPerNode, err = parseCount(value, 1, maxCount)
	case "renewal":
		p.Renewal, err = parseSpan(value)
	case "writers":
		p.Sentinel.Writers, err = p.nodes(value)
	case "max-hold":
		p.Sentinel.MaxHold, err = parseSpan(value)
	case "limit":
		p.Sentinel.Limit = value
	default:
		return false, nil
	}
	return true, err
}

func (p *parser) checkHeader() error {
	switch {
	case len(p.Setups) == 0:
		return errors.New(`a line such as "setups stock manager" must come before the steps`)
	case p.Workers == 0:
		return errors.New(`a line such as "nodes 10" must come before the steps`)
	case slices.ContainsFunc(p.Sentinel.Writers, func(node int) bool { return node >= p.Workers+p.ControlPlane }):
		return errors.New("writers names a node that there is not")
	}
	return nil
}

func (p *parser) step(words []string) (step Step, err error) {
	if err := p.checkHeader(); err != nil {
		return Step{}, err
	}
	if prefix, rest, ok := strings.Cut(strings.Join(words, " "), ":"); ok {
		if step.Only, err = parseSetups(strings.Fields(prefix), p.Setups); err != nil {
			return Step{}, err
		}
		if words = strings.Fields(rest); len(words) == 0 {
			return Step{}, errors.New("a step must follow the colon")
		}
	}
	step.Verb, words = Verb(words[0]), words[1:]
	wanted, ok := operands[step.Verb]
	if !ok {
		return Step{}, fmt.Errorf("there is no step %q", step.Verb)
	}
	if len(words) < len(wanted) || len(words) > len(wanted) && !slices.Contains(wanted, conditionOperand) {
		return Step{}, fmt.Errorf("%s takes %d operands %v, not %d", step.Verb, len(wanted), wanted, len(words))
	}
	for i, operand := range wanted {
		switch operand {
		case nodesOperand:
			step.Nodes, err = p.nodes(words[i])
		case countOperand:
			step.Count, err = parseCount(words[i], 0, maxCount)
		case spanOperand:
			step.Span, err = parseSpan(words[i])
		case conditionOperand:
			step.Condition, err = p.condition(words[i:])
		}
		if err != nil {
			return Step{}, err
		}
	}
	return step, nil
}

func (p *parser) nodes(text string) ([]int, error) {
	return p.parseNodes(text, p.Workers+p.ControlPlane+p.joined)
}

func (p *parser) condition(words []string) (Condition, error) {
	var condition Condition
	for text := range strings.SplitSeq(strings.Join(words, " "), " or ") {
		comparison, err := p.comparison(strings.Fields(text))
		if err != nil {
			return nil, err
		}
		condition = append(condition, comparison)
	}
	return condition, nil
}

func (p *parser) comparison(words []string) (c Comparison, err error) {
	if len(words) != 3 && len(words) != 4 {
		return c, fmt.Errorf(`%q is not a comparison such as "dead = 0" or "marked zone-a >= 1"`, strings.Join(words, " "))
	}
	c.Quantity, c.Operator = Quantity(words[0]), Operator(words[len(words)-2])
	counter, ok := counters[c.Quantity]
	switch {
	case !ok:
		return c, fmt.Errorf("there is no quantity %q", c.Quantity)
	case !slices.Contains([]Operator{Equal, AtMost, AtLeast}, c.Operator):
		return c, fmt.Errorf("%q is not =, <= or >=", c.Operator)
	case len(words) == 4 && counter.cluster != nil:
		return c, fmt.Errorf("%s is counted for the whole cluster, and takes no nodes", c.Quantity)
	case len(words) == 4:
		if c.Nodes, err = p.nodes(words[1]); err != nil {
			return c, err
		}
	}
	c.Value, err = parseCount(words[len(words)-1], 0, maxCount)
	return c, err
}

// parseSetups returns those of known that the words name, in the order of known.
func parseSetups(words []string, known []Setup) ([]Setup, error) {
	for _, word := range words {
		if word != "holdfast" && !slices.Contains(known, Setup(word)) {
			return nil, fmt.Errorf("%q is not holdfast, or one of the setups %v", word, known)
		}
	}
	named := slices.DeleteFunc(slices.Clone(known), func(s Setup) bool {
		return !slices.Contains(words, string(s)) && (s == Stock || !slices.Contains(words, "holdfast"))
	})
	if len(named) == 0 {
		return nil, errors.New("no setup is named")
	}
	return named, nil
}

func parseCount(text string, least, most int) (int, error) {
	count, err := strconv.Atoi(text)
	if err != nil || count < least || count > most {
		return 0, fmt.Errorf("%q is not a number from %d to %d", text, least, most)
	}
	return count, nil
}
