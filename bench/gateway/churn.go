package main

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-k8s/holdfast/bench/internal/report"
	"github.com/holdfast-k8s/holdfast/bench/internal/stats"
	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// preStop is how long a pod keeps serving after it has left its EndpointSlice. It is longer than the 2 s for which
// Traefik holds back changes.
const preStop = 3 * time.Second

const revisionPatch = `[{"op": "add", "path": "/spec/rules/0/filters", "value": [
	{"type": "ResponseHeaderModifier", "responseHeaderModifier": {"set": [{"name": "Revision", "value": "%d"}]}}]}]`

// A churn is a load during which the route was changed, and a pod replaced, again and again.
type churn struct {
	load
	changes int
	// podsUsed is how many of the new pods got a request, which shows that the changes reached the traffic.
	podsUsed int
}

func (a *testbed) measureChurn(ctx context.Context) (*report.Report, error) {
	churns := map[role]churn{}
	for _, c := range a.withRole(holdfast, traefik) {
		var err error
		if churns[c.role], err = a.churnUnderLoad(ctx, c); err != nil {
			return nil, fmt.Errorf("%s: %w", c.name, err)
		}
	}
	return a.churnReport(churns), nil
}

func (a *testbed) churnUnderLoad(ctx context.Context, c *proxy) (result churn, err error) {
	var pods []*webPod
	loaded := make(chan struct{})
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		defer close(loaded)
		result.load, err = a.load(groupCtx, c, a.churn)
		return err
	})
	group.Go(func() (err error) {
		pods, err = a.keepChanging(groupCtx, c, loaded)
		return err
	})
	if err := group.Wait(); err != nil {
		return result, err
	}
	result.changes = len(pods)
	result.podsUsed = stats.Count(pods, func(p *webPod) bool { return p.requests.Load() > 0 })

	ctx, cancel := context.WithTimeout(ctx, a.patience)
	defer cancel()
	return result, c.Await(ctx, "the last change of the route", func(ctx context.Context) error {
		header, err := c.get(ctx, webHost)
		if err == nil && header.Get("Revision") != strconv.Itoa(result.changes) {
			err = fmt.Errorf("revision %q is served", header.Get("Revision"))
		}
		return err
	})
}

// keepChanging replaces the oldest pod, and edits the route under load, at every tick. It returns the pods it started.
func (a *testbed) keepChanging(ctx context.Context, c *proxy, until <-chan struct{}) (pods []*webPod, err error) {
	ticker := time.NewTicker(changeEvery)
	defer ticker.Stop()
	listed := slices.Clone(a.web)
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

func (a *testbed) churnReport(churns map[role]churn) *report.Report {
	r := &report.Report{
		Title:   fmt.Sprintf("A route edited and a pod replaced 5 times a second, for %v under wrk -t1 -c%d", a.churn, connections),
		Columns: []string{"Proxy", "Changes of each", "New pods that got traffic", "Requests", "Failed"},
	}
	for _, c := range a.withRole(holdfast, traefik) {
		result := churns[c.role]
		r.AddRow(c.name, strconv.Itoa(result.changes), strconv.Itoa(result.podsUsed), strconv.Itoa(result.requests), strconv.Itoa(result.failed))
	}
	// No failure proves nothing if the changes fell behind, or passed the proxy by.
	ours := churns[holdfast]
	outcome := report.MetIf(ours.failed == 0)
	if due := int(a.churn / changeEvery); ours.failed == 0 && ours.podsUsed < due*9/10 {
		outcome = report.NotJudged
	}
	r.AddTarget("No request fails", outcome)
	return r
}
