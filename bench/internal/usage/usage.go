// Package usage reads what a running process has cost, from Linux's /proc. It
// needs no help from the process, so every program is measured in the same way.
// Children are not included.
package usage

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"
)

// tick is the unit of /proc's times. USER_HZ is 100 wherever Go runs on Linux.
const tick = 10 * time.Millisecond

// Usage is what a process has cost since it started.
type Usage struct {
	// CPU is the user and system time of all its threads.
	CPU time.Duration
	// PeakRSS is the most bytes that it ever had resident.
	PeakRSS int64
}

// Of returns the usage of a running process.
func Of(pid int) (u Usage, err error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return Usage{}, err
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return Usage{}, err
	}
	if u.CPU, err = parseCPU(string(stat)); err != nil {
		return Usage{}, fmt.Errorf("CPU time of process %d: %w", pid, err)
	}
	if u.PeakRSS, err = parsePeak(string(status)); err != nil {
		return Usage{}, fmt.Errorf("peak memory of process %d: %w", pid, err)
	}
	return u, nil
}

func parseCPU(stat string) (time.Duration, error) {
	// proc_pid_stat(5) numbers the fields from 1. The second is the command's name
	// in parentheses, which may itself hold spaces and parentheses.
	const afterName, utime, stime = 3, 14, 15
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) <= stime-afterName {
		return 0, errors.New("stat has too few fields")
	}
	var user, system int64
	_, err := fmt.Sscan(fields[utime-afterName]+" "+fields[stime-afterName], &user, &system)
	return time.Duration(user+system) * tick, err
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
