package sizing

import "testing"

func TestLevelsRoundUpToTheNextStep(t *testing.T) {
	for _, c := range []struct {
		precision precision
		top       level
		most      int64
	}{{cpuPrecision, topCPU, MostCPU}, {memoryPrecision, topMemory, MostMemory}} {
		p := c.precision
		if p.level(0) != 0 || p.amount(0) != 0 || p.amount(c.top) != c.most {
			t.Errorf("precision %d spans %d to %d, want 0 to %d", p, p.amount(0), p.amount(c.top), c.most)
		}
		for l := level(1); l <= c.top; l++ {
			low, high := p.amount(l-1)+1, p.amount(l)
			if p.level(low) != l || p.level(high) != l || high-low > low>>p {
				t.Fatalf("precision %d: level %d is for %d to %d, which give %d and %d", p, l, low, high, p.level(low), p.level(high))
			}
		}
	}
}
