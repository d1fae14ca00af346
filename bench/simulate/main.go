// Command simulate checks holdfast's promises on random histories of faults, on a fake
// clock and on all cores. It prints each kind of failure as a scenario file, which
// --replay plays again.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"text/tabwriter"
	"time"

	"github.com/holdfast-k8s/holdfast/bench/internal/report"
	"github.com/holdfast-k8s/holdfast/internal/lab/outage"
	"github.com/holdfast-k8s/holdfast/internal/lab/simulator"
)

func main() {
	histories := flag.Int("histories", 10000, "how many histories to check")
	seed := flag.Uint64("seed", 1, "the same seed gives the same histories")
	examples := flag.Int("examples", 3, "how many failures of each promise to shrink and print")
	file := flag.String("replay", "", "check this scenario file at all timings, instead of random histories")
	flag.Parse()

	// The live heap is tiny, so the collector would otherwise run all the time.
	debug.SetGCPercent(1600)
	report.Main(func(ctx context.Context) error {
		if *file != "" {
			return replay(*file)
		}
		return search(ctx, *seed, *histories, *examples)
	})
}

func search(ctx context.Context, seed uint64, histories, examples int) error {
	began := time.Now()
	sum, err := simulator.Search(ctx, seed, histories)
	if err != nil {
		return err
	}
	fmt.Printf("%d histories of seed %d in %s\n\n", sum.Histories, seed, time.Since(began).Round(100*time.Millisecond))

	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "PROMISE\tAT STAKE\tBROKEN IN")
	for p := range simulator.Promises {
		fmt.Fprintf(table, "%s\t%d\t%d\n", p, sum.Exercised[p], sum.Broken[p])
	}
	fmt.Fprintln(table, "\t\t\nEXEMPTION\tGRANTED\t")
	for e := range simulator.Exemptions {
		fmt.Fprintf(table, "%s\t%d\t\n", e, sum.Exempted[e])
	}
	if err := table.Flush(); err != nil {
		return err
	}

	for _, f := range sum.Examples(examples) {
		fmt.Printf("\n# Shrunk from %s.\n%s", f.Name, f)
	}
	if len(sum.Failures) > 0 {
		return report.ErrMissed
	}
	return ctx.Err()
}

func replay(file string) error {
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	scenario, err := outage.Parse(file, string(text))
	if err != nil {
		return err
	}
	failures, err := simulator.Replay(scenario)
	if err != nil {
		return err
	}
	for _, f := range failures {
		fmt.Printf("%s, G = %s: %s\n", f.Setup, f.Timings.Grace, f.Violation)
	}
	if len(failures) > 0 {
		return report.ErrMissed
	}
	fmt.Println("Every promise is kept.")
	return nil
}
