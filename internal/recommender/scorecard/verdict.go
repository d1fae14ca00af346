package scorecard

import (
	"fmt"
	"math"
	"strings"

	"github.com/holdfast-k8s/holdfast/internal/recommender/backtest"
)

// Smaller differences count for nothing. page.html says so too.
const (
	leastReserved = 0.03
	leastShare    = 0.1
	// leastOverrun is a minute and a half in a day.
	leastOverrun = 0.001
	leastUpdates = 0.05
)

// differs returns 1 if ours is clearly higher than theirs, -1 if it is clearly lower, and else 0.
func differs(ours, theirs, least float64) int {
	if difference := ours - theirs; math.Abs(difference) >= max(least, leastShare*max(ours, theirs)) {
		return int(math.Copysign(1, difference))
	}
	return 0
}

// An outcome is how holdfast did against another.
type outcome int

const (
	even outcome = iota
	won
	lost
	smaller // but with more overruns
	safer   // but with more reserved
)

func (c Comparison) outcome() outcome {
	reserved, overrun := 0, differs(c.Holdfast.Overrun, c.Stock.Overrun, leastOverrun)
	if math.Abs(c.Reserved-1) >= leastReserved {
		reserved = int(math.Copysign(1, c.Reserved-1))
	}
	switch {
	case reserved < 0 && overrun > 0:
		return smaller
	case reserved > 0 && overrun < 0:
		return safer
	case reserved+overrun < 0:
		return won
	case reserved+overrun > 0:
		return lost
	}
	return even
}

// with names the resources that have an outcome.
func (c Comparisons) with(o outcome) string {
	var names []string
	if c.CPU != nil && c.CPU.outcome() == o {
		names = append(names, "CPU")
	}
	if c.Memory != nil && c.Memory.outcome() == o {
		names = append(names, "memory")
	}
	return strings.Join(names, " and ")
}

func (c Comparisons) lost() string { return c.with(lost) }

// A rival is what holdfast is compared with. Its scores are where a backtest has stock's.
type rival struct{ name, row string }

var (
	againstStock   = rival{"the stock VPA", "stock"}
	againstPresent = rival{"the present requests", "present"}
)

// A verdict says in plain words how holdfast did against a rival.
type verdict struct {
	Headline string
	Details  []string
	Rows     [][]string
}

func (r rival) verdict(results []backtest.Result) verdict {
	all := compare(results...)
	v := verdict{Headline: r.headline(all), Rows: all.rows(r.row, Comparisons{})}
	var cpu, memory [safer + 1]int
	for _, result := range results {
		one := compare(result)
		if one.CPU != nil {
			cpu[one.CPU.outcome()]++
		}
		if one.Memory != nil {
			memory[one.Memory.outcome()]++
		}
	}
	if all.CPU != nil {
		v.Details = append(v.Details, "CPU: "+r.detail(*all.CPU, "%.2f%% of the time, against %.2f%%", cpu))
	}
	if all.Memory != nil {
		v.Details = append(v.Details, "Memory: "+r.detail(*all.Memory, "on %.1f%% of days, against %.1f%%", memory))
	}
	if all.Updates != nil {
		v.Details = append(v.Details, all.Updates.String())
	}
	return v
}

// headline starts with what speaks against holdfast.
func (r rival) headline(all Comparisons) string {
	var sentences []string
	for _, s := range []struct {
		outcome
		format string
	}{
		{lost, "T" + r.name[1:] + " did better than holdfast for %s."},
		{smaller, "For %s, holdfast reserved less than " + r.name + ", but had more overruns."},
		{safer, "For %s, holdfast had fewer overruns than " + r.name + ", but reserved more."},
		{won, "holdfast did better than " + r.name + " for %s."},
		{even, "holdfast and " + r.name + " did about as well for %s."},
	} {
		if resources := all.with(s.outcome); resources != "" {
			sentences = append(sentences, fmt.Sprintf(s.format, resources))
		}
	}
	if u := all.Updates; u != nil && u.Mode == backtest.Recreate && differs(u.Holdfast, u.Stock, leastUpdates) > 0 {
		sentences = append(sentences, "Pods were evicted more often with holdfast.")
	}
	return strings.Join(sentences, " ")
}

func (r rival) detail(c Comparison, overruns string, workloads [safer + 1]int) string {
	reserved := "the same"
	switch percent := math.Round(100 * (c.Reserved - 1)); {
	case percent < 0:
		reserved = fmt.Sprintf("%.0f%% less", -percent)
	case percent > 0:
		reserved = fmt.Sprintf("%.0f%% more", percent)
	}
	text := fmt.Sprintf("holdfast reserved %s. Usage was above its request "+overruns+".", reserved, 100*c.Holdfast.Overrun, 100*c.Stock.Overrun)
	mixed := workloads[smaller] + workloads[safer]
	if all := workloads[won] + workloads[lost] + workloads[even] + mixed; all > 1 {
		text += fmt.Sprintf(" Of %d workloads, holdfast did better on %d, and %s on %d. On %d, the one that reserved less had more overruns.",
			all, workloads[won], r.name, workloads[lost], mixed)
	}
	return text
}
