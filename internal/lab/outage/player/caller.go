package player

import (
	"context"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

const (
	podPort     = "8080"
	callTimeout = 2 * time.Second
	// The rounds of calls are callInterval apart, plus callIntervalPerPod for each pod.
	callInterval       = time.Second
	callIntervalPerPod = 2 * time.Millisecond
	concurrentCalls    = 64
)

// A target is where a pod is called.
type target struct {
	// ip is empty for a pod that has none.
	ip       string
	endpoint bool
}

// A caller sends HTTP requests to the pods, as a client in the cluster would. It does so in
// the background, so that the wait for a dead pod delays no observation.
type caller struct {
	client *http.Client

	mu sync.Mutex
	// latest has the pods of the last observation, by IP.
	latest map[string]call
}

type call struct {
	started  time.Time
	answered bool
	// endpoint says whether the pod was a ready endpoint when it was last observed.
	endpoint bool
}

func newCaller(nodes lab.Nodes) *caller {
	return &caller{
		client: &http.Client{Transport: &http.Transport{DialContext: nodes.DialContext, DisableKeepAlives: true}, Timeout: callTimeout},
		latest: map[string]call{},
	}
}

// answers says for each target whether its last call was answered. It first calls those
// that are new, and those that have become endpoints since they failed to answer.
func (c *caller) answers(ctx context.Context, targets []target) []bool {
	var unknown []string
	c.mu.Lock()
	earlier := c.latest
	c.latest = make(map[string]call, len(targets))
	for _, t := range targets {
		if t.ip == "" {
			continue
		}
		last, known := earlier[t.ip]
		if !known || t.endpoint && !last.endpoint && !last.answered {
			last = call{started: time.Now()}
			unknown = append(unknown, t.ip)
		}
		last.endpoint = t.endpoint
		c.latest[t.ip] = last
	}
	c.mu.Unlock()
	c.callAll(ctx, unknown)

	c.mu.Lock()
	defer c.mu.Unlock()
	answers := make([]bool, len(targets))
	for i, t := range targets {
		answers[i] = c.latest[t.ip].answered
	}
	return answers
}

// forget makes every pod new.
func (c *caller) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.latest)
}

func (c *caller) run(ctx context.Context) {
	var ips []string
	for lab.Sleep(ctx, callInterval+callIntervalPerPod*time.Duration(len(ips))) {
		c.mu.Lock()
		ips = slices.Collect(maps.Keys(c.latest))
		c.mu.Unlock()
		c.callAll(ctx, ips)
	}
}

func (c *caller) callAll(ctx context.Context, ips []string) {
	var g errgroup.Group
	g.SetLimit(concurrentCalls)
	for _, ip := range ips {
		g.Go(func() error {
			c.call(ctx, ip)
			return nil
		})
	}
	_ = g.Wait() // None fails.
}

func (c *caller) call(ctx context.Context, ip string) {
	started := time.Now()
	_, err := lab.Send(ctx, c.client, http.MethodGet, "http://"+net.JoinHostPort(ip, podPort))
	c.mu.Lock()
	defer c.mu.Unlock()
	if last, ok := c.latest[ip]; ok && !started.Before(last.started) {
		c.latest[ip] = call{started: started, answered: err == nil, endpoint: last.endpoint}
	}
}
