package main

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/holdfast-k8s/holdfast/bench/internal/stats"
	"github.com/holdfast-k8s/holdfast/internal/lab/host"
)

const (
	wantedStatus = time.Second
	statusRuns   = 5
)

// timeStatus returns the median time of the first prober's status command, once all its dependents
// are down. It returns zero for a prober without that command.
func (a *testbed) timeStatus(ctx context.Context, patience time.Duration) (time.Duration, error) {
	s := a.instances[0]
	if hasStatus := exec.CommandContext(ctx, s.prober.path, "status", "--help").Run() == nil; !hasStatus {
		return 0, nil
	}
	if err := a.waitUntil(ctx, patience, func() bool { return s.dependents.down() == 3*len(s.shoots) }); err != nil {
		return 0, err
	}
	if err := a.wait(ctx, renewal); err != nil { // for the host to report that they have stopped
		return 0, err
	}
	kubeconfig, err := s.seed.Lab().WriteFile("operator.kubeconfig", s.seed.Admin.Kubeconfig())
	if err != nil {
		return 0, err
	}
	var times []time.Duration
	for range statusRuns {
		began := time.Now()
		out, err := exec.CommandContext(ctx, s.prober.path, "status", "--kubeconfig="+kubeconfig).Output()
		times = append(times, time.Since(began))
		if err != nil {
			return 0, fmt.Errorf("status: %w", err)
		} else if shown := strings.Count(string(out), host.ControllerManager+" (1)"); shown != len(s.shoots) {
			return 0, fmt.Errorf("status shows %d of %d controller managers as scaled down", shown, len(s.shoots))
		}
	}
	return stats.Median(times), nil
}
