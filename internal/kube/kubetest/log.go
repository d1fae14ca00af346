package kubetest

import (
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// A Log collects what the code under test has done, from any goroutine.
type Log struct {
	mu      sync.Mutex
	entries []string
}

// Add appends an entry.
func (l *Log) Add(entry string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries = append(l.entries, entry)
}

// Expect lets time pass, and checks the entries since the last call, in any order.
func (l *Log) Expect(t *testing.T, wait time.Duration, want ...string) {
	t.Helper()
	time.Sleep(wait)
	synctest.Wait()
	l.mu.Lock()
	defer l.mu.Unlock()
	if slices.Sort(l.entries); !slices.Equal(l.entries, slices.Sorted(slices.Values(want))) {
		t.Errorf("got %q, want %q", l.entries, want)
	}
	l.entries = nil
}
