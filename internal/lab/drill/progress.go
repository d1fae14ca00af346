package drill

import (
	"fmt"
	"io"
	"slices"
	"sync"
	"text/tabwriter"
	"time"
)

// A counter is something that a drill counts.
type counter string

const (
	outages      counter = "Outages of nodes, all healed"
	deaths       counter = "Deaths of nodes"
	reboots      counter = "Reboots during a cut"
	refusals     counter = "Pods that refused during a cut"
	restarts     counter = "API servers restarted"
	kills        counter = "Leaders killed or terminated"
	freezes      counter = "Leaders frozen"
	failovers    counter = "Fast failovers by the sentinel"
	writerKills  counter = "Writers of the sentinel killed"
	agentKills   counter = "Agents of the sentinel killed"
	rotations    counter = "Tokens rotated"
	routeChanges counter = "Routes changed"
	retunings    counter = "Rate limits retuned"
	weedings     counter = "Crashing pods weeded"
	restorations counter = "Holds after which every dependent had its count"
	requests     counter = "Requests through the gateway, none failed"
	answers      counter = "Requests to listed endpoints but the dead, none failed"
)

var counters = []counter{
	outages, deaths, reboots, refusals, restarts, kills, freezes, failovers, writerKills, agentKills,
	rotations, routeChanges, retunings, weedings, restorations, requests, answers,
}

// A progress tells what happens, and counts it. Its methods may be called concurrently.
type progress struct {
	out   io.Writer
	start time.Time

	mu     sync.Mutex
	counts map[counter]int
	// tuningDelays are the times from a retuning to its status.
	tuningDelays []time.Duration
}

func newProgress(out io.Writer) *progress {
	return &progress{out: out, start: time.Now(), counts: map[counter]int{}}
}

// printf gives the time of day, which is what the logs of the processes have.
func (j *progress) printf(format string, args ...any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	fmt.Fprintf(j.out, "%s  %s\n", time.Now().Format(time.TimeOnly), fmt.Sprintf(format, args...))
}

func (j *progress) count(t counter) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.counts[t]++
}

func (j *progress) retuned(delay time.Duration) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.counts[retunings]++
	j.tuningDelays = append(j.tuningDelays, delay)
}

// printSummary must follow everything that counts.
func (j *progress) printSummary(parts []*part, before, after footprints) error {
	table := tabwriter.NewWriter(j.out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table)
	for _, t := range counters {
		fmt.Fprintf(table, "%s\t%d\n", t, j.counts[t])
	}
	slices.Sort(j.tuningDelays)
	fmt.Fprintf(table, "From a retuning to its status\tmedian %v, longest %v\n",
		j.tuningDelays[len(j.tuningDelays)/2].Round(time.Millisecond), slices.Max(j.tuningDelays).Round(time.Millisecond))

	fmt.Fprintln(table, "\nBoth replicas, before and after the second phase\tGoroutines\tLive heap")
	for _, p := range parts {
		b, a := before[p], after[p]
		fmt.Fprintf(table, "%s\t%d, %d\t%.1f, %.1f MiB\n", p.name, b.goroutines, a.goroutines, b.heapMiB, a.heapMiB)
	}
	fmt.Fprintf(table, "\nPassed in %v: working endpoints stayed, dead ones went in time, and nothing was scaled down without cause.\n", time.Since(j.start).Round(time.Second))
	return table.Flush()
}
