package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"regexp"
	"strconv"
	"time"

	"github.com/holdfast-k8s/holdfast/bench/internal/usage"
)

const loadPath = "/api/v1/items/42"

var client = &http.Client{Transport: &http.Transport{}}

// get returns the headers of a pod's reply, or an error for any other answer.
func (c *proxy) get(ctx context.Context, host string) (http.Header, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+c.address.String()+loadPath, nil)
	if err != nil {
		return nil, err
	}
	request.Host = host
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	n, err := io.Copy(io.Discard, response.Body)
	if err == nil && (response.StatusCode != http.StatusOK || n != replyBytes) {
		err = fmt.Errorf("%s answered %s with %d bytes", host, response.Status, n)
	}
	return response.Header, err
}

// A load is one run of wrk.
type load struct {
	usage.Span
	requests, failed int
}

func (a *testbed) load(ctx context.Context, c *proxy, length time.Duration) (load, error) {
	var output []byte
	cost, err := usage.During(c.PID(), func() (err error) {
		output, err = exec.CommandContext(ctx, a.wrk, "-t1", fmt.Sprint("-c", connections), fmt.Sprintf("-d%.0fs", length.Seconds()),
			"-H", "Host: "+webHost, "http://"+c.address.String()+loadPath).CombinedOutput()
		return err
	})
	if err != nil {
		return load{}, fmt.Errorf("run wrk: %w\n%s", err, output)
	}
	l, err := parseWrk(string(output))
	l.Span = cost
	return l, err
}

var (
	wrkRequests = regexp.MustCompile(`([1-9]\d*) requests in`)
	wrkFailures = regexp.MustCompile(`(?:connect|read|write|timeout|3xx responses:) (\d+)`)
)

func parseWrk(output string) (l load, err error) {
	requests := wrkRequests.FindStringSubmatch(output)
	if requests == nil {
		return l, fmt.Errorf("wrk completed no request:\n%s", output)
	}
	for _, failures := range wrkFailures.FindAllStringSubmatch(output, -1) {
		n, err := strconv.Atoi(failures[1])
		if err != nil {
			return l, err
		}
		l.failed += n
	}
	l.requests, err = strconv.Atoi(requests[1])
	return l, err
}
