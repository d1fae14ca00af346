package usage

import (
	"os"
	"runtime"
	"syscall"
	"testing"
	"time"
)

func TestOfAgreesWithGetrusage(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs Linux")
	}
	ownCPU := func() time.Duration {
		var r syscall.Rusage
		if err := syscall.Getrusage(syscall.RUSAGE_SELF, &r); err != nil {
			t.Fatal(err)
		}
		return time.Duration(r.Utime.Nano() + r.Stime.Nano())
	}
	const rounding = 2 * time.Microsecond
	before := ownCPU()
	u, err := Of(os.Getpid())
	after := ownCPU() + rounding
	if err != nil || u.CPU < before || u.CPU > after || u.PeakRSS == 0 {
		t.Errorf("Of = %+v, %v, want some memory and %v to %v of CPU", u, err, before, after)
	}
}

func TestParsePeak(t *testing.T) {
	const status = "Name:\ta\nVmPeak:\t 9999 kB\nVmHWM:\t    2048 kB\nVmRSS:\t    1024 kB\n"
	if got, err := parsePeak(status); err != nil || got != 2<<20 {
		t.Errorf("parsePeak = %v, %v, want 2 MiB", got, err)
	}
	if got, err := parsePeak("Name:\ta\nState:\tZ (zombie)\n"); err == nil {
		t.Errorf("parsePeak of a zombie = %v, want an error", got)
	}
}
