package main

import (
	"errors"
	"flag"
	"fmt"
	"os/exec"
	"path"
	"slices"
	"time"
)

// The sizes that the targets are stated for.
const (
	targetRoutes = 5000
	connections  = 64
	changeEvery  = time.Second / 5
	churnLength  = 20 * time.Second
)

// turnPatience is how long a turn may overrun before the calls that hang are failed.
const turnPatience = churnLength + 20*time.Second

// options are the command line.
type options struct {
	holdfast, traefik, haproxy string
	holdfastArgs, profiles     string

	rows           []row
	routes, rounds int
	turn, patience time.Duration
}

func parseOptions(args []string) (o options, err error) {
	installed, _ := exec.LookPath("haproxy") // Empty if there is none.
	flags := flag.NewFlagSet("gateway", flag.ContinueOnError)
	flags.StringVar(&o.holdfast, "holdfast", "", "`path` of holdfast (default: built from the module)")
	flags.StringVar(&o.holdfastArgs, "holdfast-args", "", "more `flags` for holdfast gateway, with spaces between them")
	flags.StringVar(&o.haproxy, "haproxy", installed, "`path` of HAProxy; without it, targets that need it are not judged")
	flags.StringVar(&o.traefik, "traefik", "", "`path` of Traefik 3; likewise")
	flags.StringVar(&o.profiles, "profiles", "", "`directory` for holdfast's CPU and heap profiles of each row")
	flags.IntVar(&o.routes, "routes", targetRoutes, "routes in the rows routes-*")
	flags.IntVar(&o.rounds, "rounds", 5, "turns of each proxy in a row")
	flags.DurationVar(&o.turn, "turn", 800*time.Millisecond, "length of a turn")
	flags.DurationVar(&o.patience, "patience", 5*time.Minute, "how long a proxy may take to start")
	flags.Usage = func() {
		fmt.Fprint(flags.Output(), "Usage: gateway [flags] [ROW or PATTERN]...\n\nRows:\n")
		for _, r := range rows {
			fmt.Fprintf(flags.Output(), "  %-16s %s\n", r.name, r.work)
		}
		fmt.Fprint(flags.Output(), "\nFlags:\n")
		flags.PrintDefaults()
	}
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	if o.rounds <= 0 || min(o.turn, o.patience) < time.Millisecond || o.routes < 2 {
		return o, errors.New("--rounds, --turn and --patience must be positive, and --routes at least 2")
	}
	o.rows, err = selectRows(flags.Args())
	return o, err
}

// selectRows keeps the order of the table. No pattern selects all.
func selectRows(patterns []string) ([]row, error) {
	matches := func(pattern string, r row) bool {
		ok, _ := path.Match(pattern, r.name) // A malformed pattern matches no row.
		return ok
	}
	for _, pattern := range patterns {
		if !slices.ContainsFunc(rows, func(r row) bool { return matches(pattern, r) }) {
			return nil, fmt.Errorf("no row matches %q; flags come first, and --help lists the rows", pattern)
		}
	}
	return slices.DeleteFunc(slices.Clone(rows), func(r row) bool {
		return len(patterns) > 0 && !slices.ContainsFunc(patterns, func(pattern string) bool { return matches(pattern, r) })
	}), nil
}
