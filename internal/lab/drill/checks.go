package drill

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// A check is something that must hold throughout.
type check struct {
	interval time.Duration
	holds    func(context.Context) error
}

// unreadable is a check's error while an API server is away. The checks go by times
// of transition and by generations, so they miss nothing meanwhile.
type unreadable struct{ error }

func (c check) run(ctx context.Context) error {
	for passed := time.Now(); lab.Sleep(ctx, c.interval); {
		err := c.holds(ctx)
		_, away := errors.AsType[unreadable](err)
		switch {
		case err == nil || ctx.Err() != nil:
			passed = time.Now()
		case !away || time.Since(passed) > timeout:
			return err
		}
	}
	return nil
}

func (e *environment) checks() []check {
	return []check{
		{time.Second, e.hosted.check},
		{time.Second, e.standalone.check},
		{time.Second, e.managed.check},
		{time.Second, e.dependents.checkUntouched},
		{time.Second, e.checkProcesses},
		{5 * time.Second, e.checkRecommendation},
		e.traffic(0), e.traffic(1),
	}
}

func (e *environment) checkProcesses(context.Context) error {
	errs := []error{e.managed.manager.CheckRunning()}
	for _, p := range e.parts {
		for _, r := range p.replicas {
			errs = append(errs, r.unlessDisturbed(func() error { return r.process.Load().CheckRunning() }))
		}
	}
	return errors.Join(errs...)
}

// checkNoRace finds the reports of binaries that were built with -race. A replica's log has
// those of all its processes.
func (e *environment) checkNoRace() (errs error) {
	for _, p := range e.parts {
		for _, r := range p.replicas {
			if process := r.process.Load(); process != nil {
				log, err := os.ReadFile(process.LogPath())
				if report := raceReport.Find(log); report != nil {
					err = fmt.Errorf("%s has a data race:\n%s", r.name, report)
				}
				errs = errors.Join(errs, err)
			}
		}
	}
	return errs
}

var raceReport = regexp.MustCompile(`(?s)WARNING: DATA RACE.*?==========`)
