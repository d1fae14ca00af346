package drill

import (
	"fmt"
	"io"
	"slices"
	"sync"
	"text/tabwriter"
	"time"
)

// A tally is something that a drill counts.
type tally string

const (
	cuts         tally = "Kubelets cut off and healed"
	restarts     tally = "API servers restarted"
	kills        tally = "Leaders killed or terminated"
	freezes      tally = "Leaders frozen"
	rotations    tally = "Tokens rotated"
	routeChanges tally = "Routes changed"
	retunings    tally = "Rate limits retuned"
	weedings     tally = "Crashing pods weeded"
	restorations tally = "Holds after which every dependent had its count"
	requests     tally = "Requests through the gateway, none failed"
)

var tallies = []tally{cuts, restarts, kills, freezes, rotations, routeChanges, retunings, weedings, restorations, requests}

// A journal tells what happens, and counts it. Its methods may be called concurrently.
type journal struct {
	out   io.Writer
	start time.Time

	mu     sync.Mutex
	counts map[tally]int
	// tuningDelays are the times from a retuning to its status.
	tuningDelays []time.Duration
}

func newJournal(out io.Writer) *journal {
	return &journal{out: out, start: time.Now(), counts: map[tally]int{}}
}

// say gives the time of day, which is what the logs of the processes have.
func (j *journal) say(format string, args ...any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	fmt.Fprintf(j.out, "%s  %s\n", time.Now().Format(time.TimeOnly), fmt.Sprintf(format, args...))
}

func (j *journal) count(t tally) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.counts[t]++
}

func (j *journal) retuned(delay time.Duration) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.counts[retunings]++
	j.tuningDelays = append(j.tuningDelays, delay)
}

// conclude must follow everything that counts.
func (j *journal) conclude(parts []*part, before, after footprints) error {
	table := tabwriter.NewWriter(j.out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table)
	for _, t := range tallies {
		fmt.Fprintf(table, "%s\t%d\n", t, j.counts[t])
	}
	slices.Sort(j.tuningDelays)
	fmt.Fprintf(table, "From a retuning to its status\tmedian %v, longest %v\n",
		j.tuningDelays[len(j.tuningDelays)/2].Round(time.Millisecond), slices.Max(j.tuningDelays).Round(time.Millisecond))

	fmt.Fprintln(table, "\nBoth replicas, before and after the second act\tGoroutines\tLive heap")
	for _, p := range parts {
		b, a := before[p], after[p]
		fmt.Fprintf(table, "%s\t%d, %d\t%.1f, %.1f MiB\n", p.name, b.goroutines, a.goroutines, b.heapMiB, a.heapMiB)
	}
	fmt.Fprintf(table, "\nPassed in %v: no node or pod was marked, and nothing was lowered without cause.\n", time.Since(j.start).Round(time.Second))
	return table.Flush()
}
