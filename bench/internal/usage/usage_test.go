package usage

import (
	"testing"
	"time"
)

func TestParseCPU(t *testing.T) {
	const stat = "42 (a) b (c) S 1 42 42 0 -1 4194560 900 0 3 0 120 35 7000 8000 20 0 9 0 100"
	if got, err := parseCPU(stat); err != nil || got != 1550*time.Millisecond {
		t.Errorf("parseCPU = %v, %v, want 1.55s", got, err)
	}
	if got, err := parseCPU("42 (a) S 1"); err == nil {
		t.Errorf("parseCPU of a short line = %v, want an error", got)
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
