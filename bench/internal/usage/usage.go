// Package usage asks Linux what a running process has cost. It needs no help from
// the process, so every program is measured in the same way. Children are not
// included.
package usage

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Usage is what a process has cost since it started.
type Usage struct {
	// CPU is the user and system time of all its threads.
	CPU time.Duration
	// PeakRSS is the most bytes that it ever had resident.
	PeakRSS int64
}

// Of returns the usage of a running process.
func Of(pid int) (u Usage, err error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return Usage{}, err
	}
	if u.PeakRSS, err = parsePeak(string(status)); err != nil {
		return Usage{}, fmt.Errorf("peak memory of process %d: %w", pid, err)
	}
	if u.CPU, err = cpuTime(pid); err != nil {
		return Usage{}, fmt.Errorf("CPU time of process %d: %w", pid, err)
	}
	return u, nil
}

// A Span is a stretch of time, and the CPU that a process used in it.
type Span struct{ Wall, CPU time.Duration }

// During returns what a process used while work ran.
func During(pid int, work func() error) (Span, error) {
	before, err := Of(pid)
	if err != nil {
		return Span{}, err
	}
	began := time.Now()
	if err := work(); err != nil {
		return Span{}, err
	}
	after, err := Of(pid)
	return Span{Wall: time.Since(began), CPU: after.CPU - before.CPU}, err
}

// cpuTime reads the clock that clock_getcpuclockid(3) names. /proc has the same
// time only in steps of 10 ms, which is much of what an idle process uses in a minute.
func cpuTime(pid int) (time.Duration, error) {
	const cpuClockSched = 2
	var t unix.Timespec
	err := unix.ClockGettime(^int32(pid)<<3|cpuClockSched, &t)
	return time.Duration(t.Nano()), err
}

func parsePeak(status string) (int64, error) {
	_, value, ok := strings.Cut(status, "\nVmHWM:")
	if !ok {
		return 0, errors.New("status has no VmHWM")
	}
	var kib int64
	_, err := fmt.Sscanf(value, "%d kB", &kib)
	return kib << 10, err
}
