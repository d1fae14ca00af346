package main

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-k8s/holdfast/bench/internal/stats"
	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// preStop is how long a pod keeps serving after it has left its EndpointSlice. It is longer than the 2 s for which
// Traefik holds back changes.
const preStop = 3 * time.Second

const revisionPatch = `[{"op": "add", "path": "/spec/rules/0/filters", "value": [
	{"type": "ResponseHeaderModifier", "responseHeaderModifier": {"set": [{"name": "Revision", "value": "%d"}]}}]}]`

// churn keeps up a load while the route is changed, and a pod replaced, again and again. Its figure is how many of the
// new pods got a request: no failure proves nothing if the changes fell behind, or passed the proxy by.
func churn(ctx context.Context, a *testbed, c *proxy) (got result, err error) {
	calls, err := http1Clients.open(ctx, c.address)
	if err != nil {
		return got, err
	}
	loaded := make(chan struct{})
	go func() {
		defer close(loaded)
		got.tally = saturate(ctx, calls, churnLength)
	}()
	pods, err := a.keepChanging(ctx, c, loaded)
	<-loaded
	if err != nil {
		return got, err
	}
	used := stats.Count(pods, func(p *webPod) bool { return p.requests.Load() > 0 })
	got.figure, got.rate = float64(used), float64(got.right)/churnLength.Seconds()
	got.inconclusive = used < int(churnLength/changeEvery)*9/10

	return got, c.Await(ctx, "the last change of the route", func(ctx context.Context) error {
		header, err := c.probe(ctx, webHost)
		if err == nil && header.Get("Revision") != strconv.Itoa(len(pods)) {
			err = fmt.Errorf("revision %q is served", header.Get("Revision"))
		}
		return err
	})
}

// keepChanging replaces the oldest pod, and edits the route under load, at every tick. It returns the pods it started.
func (a *testbed) keepChanging(ctx context.Context, c *proxy, until <-chan struct{}) (pods []*webPod, err error) {
	ticker := time.NewTicker(changeEvery)
	defer ticker.Stop()
	listed := a.services["web"]
	for {
		pod, err := a.startWebPod()
		if err != nil {
			return nil, err
		}
		pods, listed = append(pods, pod), slices.Concat(listed[1:], []netip.Addr{pod.address})
		if err := c.objects.setEndpoints(ctx, "web", listed); err != nil {
			return nil, err
		}
		// The first pods are shared with the other proxies, and stay.
		if gone := len(pods) - 1 - len(listed); gone >= 0 {
			if err := a.stopLater(pods[gone]); err != nil {
				return nil, err
			}
		}
		patch := fmt.Appendf(nil, revisionPatch, len(pods))
		if _, err := c.objects.routes.Patch(ctx, "web", types.JSONPatchType, patch, metav1.PatchOptions{}); err != nil {
			return nil, err
		}
		select {
		case <-ticker.C:
		case <-until:
			return pods, nil
		}
	}
}

func (a *testbed) stopLater(pod *webPod) error {
	return a.lab.Go(func(ctx context.Context) {
		lab.Sleep(ctx, preStop)
		_ = pod.server.Shutdown(ctx) // It fails only when the lab closes.
	})
}
