package sizing

import (
	"math"
	"slices"
)

const (
	// steadyMargin and steadySpare, in millicores, are added to the usage that is covered.
	steadyMargin = 1.04
	steadySpare  = 1
	// usualMargin is added to the usual load first. The updater ignores a rise of less than 10%,
	// so with less than that in all, a smooth load could outgrow its request and stay above it.
	usualMargin = 1.05

	// The cost of a request is its slack, plus overrunCost times the share of samples above
	// it, plus coreCost for each core. Without the last, a mostly idle container, whose slack
	// is near 1 anyway, could grow for nothing.
	overrunCost = 3
	coreCost    = 0.015
	// mostOverrun is the share of samples that may be above the request, whatever the cost.
	mostOverrun = 0.25

	// A new target may cost an eviction, so it must save leapSaving times the logarithm of its
	// ratio to the old one. That keeps a bursty container from going back and forth between its
	// usual load and its bursts. A fall must also be by the factor leastFall.
	leapSaving = 0.1
	leastFall  = 1.1

	// A load is daily if it came at the same hour on all days but daysOff, which allows for
	// a weekend, and on leastDays at least, or all so far. Random bursts rarely do.
	daysOff   = 3
	leastDays = 4
	// A weekly load that has fallen by less than this factor is still the same one.
	sameLoad = 1.15
)

// hourWeights has the weight of each past hour, newest first. Most of it halves in two days.
// The last hours count for more, so that a lasting change shows within a few.
var hourWeights = func() (weights [remembered]float64) {
	for ago := range weights {
		weights[ago] = math.Exp2(-float64(ago)/48) + 4*math.Exp2(-float64(ago)/6)
	}
	return weights
}()

// steady chooses the CPU of a pod that keeps its request for days: the level that would have
// cost least in the past hours, or that of a daily or weekly load if that is higher.
type steady struct {
	level level
	// weekly is kept apart, since the first of the two loads that show it is soon forgotten.
	weekly          level
	weeklyHoursLeft int
}

func steadyTarget(l level) int64 { return times(cpuPrecision.amount(l), steadyMargin) + steadySpare }

// update takes the past hours, newest first, of which there is at least one.
func (s *steady) update(hours []cpuHour) {
	var usage distribution
	for ago, h := range hours {
		for p, l := range h.levels {
			usage.add(l, hourWeights[ago]*around[p])
		}
	}
	usual := cpuPrecision.level(min(times(cpuPrecision.amount(usualHigh(hours)), usualMargin), MostCPU))
	s.updateWeekly(hours, usual)
	// A daily load that is covered stays so when it moves by an hour, as with daylight saving time.
	least := max(daily(hours, 0), min(daily(hours, 1), s.level), s.weekly, usual, usage.top(mostOverrun))
	costs := usage.costs(max(least, s.level))
	best := least + level(slices.Index(costs[least:], slices.Min(costs[least:])))

	ratio := float64(steadyTarget(s.level)) / float64(steadyTarget(best))
	// A container that has gone idle has a slack near 1 with any request, so nothing seems saved.
	worthIt := costs[s.level]-costs[best] > leapSaving*math.Abs(math.Log(ratio)) || s.level > usage.highest
	if s.level < least || worthIt && (ratio < 1 || ratio > leastFall) {
		s.level = best
	}
}

// costs returns what covering each level would have cost, at least up to the given one.
func (d *distribution) costs(upTo level) []float64 {
	costs := make([]float64, max(d.highest, upTo)+1)
	// The weight of the samples above the level, and the weighted usage of the others.
	overran, used := d.total, 0.0
	for l := range level(len(costs)) {
		overran -= d.weights[l]
		used += d.weights[l] * float64(cpuPrecision.amount(l))
		request := float64(max(steadyTarget(l), Floor.CPU))
		slack := 1 - (used/request+overran)/d.total
		costs[l] = slack + overrunCost*overran/d.total + coreCost*request/1000
	}
	return costs
}

// usualHigh returns the high level of the median hour. It covers a busy leader among idle replicas.
func usualHigh(hours []cpuHour) level {
	var highs distribution
	for ago, h := range hours {
		highs.add(h.levels[high], hourWeights[ago])
	}
	return highs.top(0.5)
}

// daily returns the highest load that comes at the same time on most days, or up to leeway hours
// later, and lasts for most of an hour. Spikes are left to the cost.
func daily(hours []cpuHour, leeway int) (highest level) {
	var buffers [day][remembered / day]level
	var byTime [day][]level
	for time := range byTime {
		byTime[time] = buffers[time][:0]
	}
	for i, h := range hours {
		if leeway > 0 && i <= leeway {
			continue // Today's load, or its second half, may be still to come.
		}
		var load level
		for j := max(i-leeway, 0); j <= i; j++ {
			if load = max(load, hours[j].levels[median]); j > 0 { // It may be split between two hours.
				load = max(load, min(hours[j].levels[busy], hours[j-1].levels[busy]))
			}
		}
		time := (hours[0].number - h.number) % day
		byTime[time] = append(byTime[time], load)
	}
	for _, levels := range byTime {
		if len(levels) > 1 {
			slices.Sort(levels)
			highest = max(highest, levels[min(max(len(levels)-leastDays, 0), daysOff)])
		}
	}
	return highest
}

// updateWeekly looks for more than the usual load in the last two hours, and in the same two
// a week before. With one hour each, random bursts would too often meet by chance.
func (s *steady) updateWeekly(hours []cpuHour, usual level) {
	if s.weeklyHoursLeft = max(s.weeklyHoursLeft-1, 0); s.weeklyHoursLeft == 0 {
		s.weekly = 0
	}
	load := topCPU
	for _, ago := range []uint16{0, 1, week, week + 1} {
		i := slices.IndexFunc(hours, func(h cpuHour) bool { return h.number == hours[0].number-ago })
		if i < 0 {
			return
		}
		load = min(load, hours[i].levels[median])
	}
	if load > usual && times(cpuPrecision.amount(load), sameLoad) >= cpuPrecision.amount(s.weekly) {
		s.weekly, s.weeklyHoursLeft = load, remembered
	}
}
