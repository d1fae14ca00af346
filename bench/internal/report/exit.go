package report

import (
	"errors"
	"flag"
	"log"
	"os"
)

// ErrMissed is the error of a benchmark that ran to its end, and missed a target.
var ErrMissed = errors.New("a target was missed")

// Main runs a benchmark. It exits with 1 for ErrMissed, and with 2 for a run that failed.
func Main(run func() error) {
	log.SetFlags(log.Ltime)
	switch err := run(); {
	case err == nil, errors.Is(err, flag.ErrHelp):
	case errors.Is(err, ErrMissed):
		log.Print(err)
		os.Exit(1)
	default:
		log.Print(err)
		os.Exit(2)
	}
}
