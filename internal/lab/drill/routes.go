package drill

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"
)

const (
	// steadyHost is the one route that never changes.
	steadyHost     = "steady.example"
	changingRoutes = 8

	revisionHeader = "Revision"
)

// gatewayAddrs are where the two replicas listen.
var gatewayAddrs = [2]string{"127.0.0.2", "127.0.0.3"}

const routeManifest = `
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: %[1]s}
spec:
  parentRefs: [{name: main}]
  hostnames: [%[1]s]
  rules:
    - backendRefs: [{name: backend, port: 80}]
      filters: [{type: ResponseHeaderModifier, responseHeaderModifier: {set: [{name: ` + revisionHeader + `, value: "%[2]s"}]}}]
`

// changeRoute returns when both replicas serve the change.
func (e *environment) changeRoute(ctx context.Context, d *random) error {
	if err := e.route(ctx, fmt.Sprintf("changing-%d.example", d.IntN(changingRoutes)), fmt.Sprint(d.Uint32())); err != nil {
		return err
	}
	e.count(routeChanges)
	return nil
}

func (e *environment) route(ctx context.Context, hostname, revision string) error {
	if err := apply(ctx, e.standalone.Cluster, fmt.Appendf(nil, routeManifest, hostname, revision)); err != nil {
		return err
	}
	for i, r := range e.gateway.replicas {
		err := await(ctx, timeout, "the route of "+hostname, func(ctx context.Context) error {
			return r.unlessDisturbed(func() error { return request(ctx, gatewayAddrs[i], hostname, revision) })
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// traffic checks that a replica answers every request, unless it is itself the victim.
func (e *environment) traffic(i int) check {
	return check{100 * time.Millisecond, func(ctx context.Context) error {
		return e.gateway.replicas[i].unlessDisturbed(func() error {
			err := request(ctx, gatewayAddrs[i], steadyHost, "0")
			if err == nil {
				e.count(requests)
			}
			return err
		})
	}}
}

func request(ctx context.Context, gateway, hostname, revision string) error {
	ctx, cancel := context.WithTimeout(ctx, 3*requestTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+gateway, nil)
	if err != nil {
		return err
	}
	req.Host = hostname
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if got := resp.Header.Get(revisionHeader); resp.StatusCode != http.StatusOK || got != revision {
		return fmt.Errorf("%s answered %s, at revision %q", hostname, resp.Status, got)
	}
	_, err = io.Copy(io.Discard, resp.Body)
	return err
}
