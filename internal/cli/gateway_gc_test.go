package cli

import "testing"

func TestGCPercent(t *testing.T) {
	for _, c := range []struct{ liveMiB, garbageMiB, want uint64 }{
		{0, 0, 200}, {5, 0, 80}, {5, 100, 200}, {25, 0, 16}, {25, 10, 40}, {25, 100, 64}, {400, 0, 10}, {400, 1000, 50},
	} {
		if got := gcPercent(c.liveMiB<<20, c.garbageMiB<<20); got != c.want {
			t.Errorf("with %d MiB live and %d MiB of garbage: got %d, want %d", c.liveMiB, c.garbageMiB, got, c.want)
		}
	}
}
