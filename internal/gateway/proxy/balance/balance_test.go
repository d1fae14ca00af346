package balance_test

import (
	"math"
	"net/netip"
	"slices"
	"strconv"
	"testing"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/balance"
)

func endpoints(n int) (all []netip.AddrPort) {
	for i := range n {
		all = append(all, netip.AddrPortFrom(netip.AddrFrom4([4]byte{192, 0, 2, byte(i)}), 80))
	}
	return all
}

func every(int) bool { return true }

func TestTurnsAreEvenAmongTheEligible(t *testing.T) {
	picker, counts := balance.NewPicker(endpoints(5)), make([]int, 5)
	for range 300 {
		i, _ := picker.Next(func(i int) bool { return i != 1 && i != 2 })
		counts[i]++
	}
	if want := []int{100, 0, 0, 100, 100}; !slices.Equal(counts, want) {
		t.Errorf("turns = %v, want %v", counts, want)
	}
	if _, ok := balance.NewPicker(nil).Next(every); ok {
		t.Error("it chose among none")
	}
}

func TestOneInNKeysMoves(t *testing.T) {
	const keys = 50_000
	for _, n := range []int{2, 3, 10} {
		all, fewer := balance.NewPicker(endpoints(n)), balance.NewPicker(endpoints(n-1))
		shares := make([]float64, n)
		for client := range keys {
			key := balance.KeyOf(strconv.Itoa(client))
			before, _ := all.For(key, every)
			after, _ := fewer.For(key, every)
			unhealthy, _ := all.For(key, func(i int) bool { return i != n-1 })
			if before != after && before != n-1 || after != unhealthy {
				t.Fatalf("key %d is on %d, on %d without the last endpoint, and on %d if that is ineligible", client, before, after, unhealthy)
			}
			shares[before] += float64(n) / keys
		}
		if slices.Min(shares) < 0.95 || slices.Max(shares) > 1.05 {
			t.Errorf("shares of %d endpoints, where 1 is even: %.3f", n, shares)
		}
	}
}

// Two releases run side by side during an upgrade, and must agree.
func TestAssignmentNeverChanges(t *testing.T) {
	picker, got := balance.NewPicker(endpoints(10)), ""
	for client := range 20 {
		i, _ := picker.For(balance.KeyOf(strconv.Itoa(client)), every)
		got += strconv.Itoa(i)
	}
	if want := "70800051503425480508"; got != want {
		t.Errorf("assignment = %s, want %s", got, want)
	}
}

func TestSplit(t *testing.T) {
	split, counts := balance.NewSplit(0, math.MaxInt32, -1, math.MaxInt32/3, 0), make([]int, 5)
	for range 400 {
		i, _ := split.Next()
		counts[i]++
	}
	if counts[1]+counts[3] != 400 || counts[3] < 95 || counts[3] > 105 {
		t.Errorf("choices = %v, want about [0 300 0 100 0]", counts)
	}
	if _, ok := balance.NewSplit(0, 0).Next(); ok {
		t.Error("it chose an option without weight")
	}
}
