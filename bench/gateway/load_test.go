package main

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"slices"
	"testing"
	"time"
)

func TestOnlyTheRightReplyPasses(t *testing.T) {
	filtered := http.Header{"Filtered": {"yes"}}
	for name, c := range map[string]struct {
		status int
		header http.Header
		body   []byte
		right  bool
	}{
		"right":       {http.StatusOK, filtered, small, true},
		"an error":    {http.StatusBadGateway, filtered, small, false},
		"unfiltered":  {http.StatusOK, nil, small, false},
		"short":       {http.StatusOK, filtered, small[:len(small)-1], false},
		"long":        {http.StatusOK, filtered, slices.Concat(small, []byte{0}), false},
		"other bytes": {http.StatusOK, filtered, slices.Concat(small[512:], small[:512]), false},
	} {
		response := &http.Response{StatusCode: c.status, Header: c.header, Body: io.NopCloser(bytes.NewReader(c.body))}
		if err := filteredGet.check(response, make([]byte, len(small))); (err == nil) != c.right {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

// A slow machine only makes the latencies longer, so the test cannot fail on one.
func TestAStallIsChargedForTheCallsThatItDelays(t *testing.T) {
	const stall, interval, n = 50 * time.Millisecond, time.Millisecond, 20
	stalled := false
	latencies, got, err := openLoop([]call{func() error {
		if stalled {
			return nil
		}
		stalled = true
		time.Sleep(stall)
		return errWrongBytes
	}}, interval, n)
	if errors.Is(err, errors.ErrUnsupported) {
		t.Skip("the ticker needs Linux")
	}
	if want := (tally{n - 1, 1, errWrongBytes}); err != nil || got != want {
		t.Fatalf("got %+v, %v, want %+v", got, err, want)
	}
	if shortest := slices.Min(latencies); shortest < stall-n*interval {
		t.Errorf("a call that waited behind the stall took %v", shortest)
	}
}
