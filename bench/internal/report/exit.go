package report

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
)

// ErrMissed is the error of a benchmark that ran to its end, and missed a target.
var ErrMissed = errors.New("a target was missed")

// Print writes a report to standard output, and returns ErrMissed if it has a missed target.
func (r *Report) Print() error {
	fmt.Println(r.Markdown())
	if r.Missed() {
		return ErrMissed
	}
	return nil
}

// Main runs a benchmark. It exits with 1 for ErrMissed, and with 2 for a run that failed.
func Main(run func(context.Context) error) {
	log.SetFlags(log.Ltime)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	switch {
	case err == nil, errors.Is(err, flag.ErrHelp):
	case errors.Is(err, ErrMissed):
		log.Print(err)
		os.Exit(1)
	default:
		log.Print(err)
		os.Exit(2)
	}
}
