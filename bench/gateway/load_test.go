package main

import (
	"bytes"
	"errors"
	"fmt"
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

func TestParseH2load(t *testing.T) {
	const format = `finished in 1.00s, 100.00 req/s, 1.00MB/s
requests: 100 total, 100 started, 100 done, %d succeeded, %d failed, 0 errored, 0 timeout
status codes: %d 2xx, 0 3xx, 0 4xx, 0 5xx
traffic: 2.00KB (2048) total, 500B (500) headers (space savings 90.00%%), 1.00KB (%d) data
`
	for name, c := range map[string]struct {
		output        string
		right, failed int
	}{
		"all right":      {fmt.Sprintf(format, 100, 0, 100, 1000), 100, 0},
		"errors":         {fmt.Sprintf(format, 90, 10, 90, 930), 90, 10},
		"redirects":      {fmt.Sprintf(format, 100, 0, 95, 1000), 95, 5},
		"gRPC errors":    {fmt.Sprintf(format, 100, 0, 100, 970), 97, 3},
		"too many bytes": {fmt.Sprintf(format, 100, 0, 100, 1001), 99, 1},
	} {
		if got, err := parseH2load(c.output, 10); err != nil || got.right != c.right || got.failed != c.failed {
			t.Errorf("%s: got %d right, %d failed, %v", name, got.right, got.failed, err)
		}
	}
	if _, err := parseH2load("Could not connect to host", 10); err == nil {
		t.Error("a run without requests was accepted")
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
