package main

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/holdfast-k8s/holdfast/bench/internal/stats"
)

// A lead is how long before a deadline something was done. It is negative if late.
type lead time.Duration

const (
	// never is the lead of what was not done at all. It ranks below every other,
	// so that leaving a tenant out cannot improve a figure.
	never lead = math.MinInt64
	// wantedLead leaves a controller manager the time to stop.
	wantedLead = lead(10 * time.Second)
)

func (l lead) inTime() bool { return l > 0 }
func (l lead) early() bool  { return l >= wantedLead }

func (l lead) String() string {
	if l == never {
		return "never"
	}
	return fmt.Sprintf("%+.1f s", time.Duration(l).Seconds())
}

// leadsBefore returns the leads of count tenants, some of which were scaled down.
func leadsBefore(mark time.Time, scaledDown []time.Time, count int) []lead {
	leads := slices.Repeat([]lead{never}, count)
	for i, at := range scaledDown {
		leads[i] = lead(mark.Sub(at))
	}
	return leads
}

func all(leads []lead, are func(lead) bool) bool {
	return len(leads) > 0 && stats.Count(leads, are) == len(leads)
}

func outOf(n, total int) string { return fmt.Sprintf("%d of %d", n, total) }
