package lab

import (
	"context"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

// A Part says how to run a part of holdfast, such as the gateway.
type Part struct {
	// Binary is the path of holdfast. Empty means the lab's own component.
	Binary      string
	Command     string
	Credentials Credentials
	// Namespace is where its Lease is. Empty leaves the part's default.
	Namespace string
	Args      []string
}

// A Replica is a running Part.
type Replica struct {
	*Process
	health, metrics netip.AddrPort
}

// StartReplica returns when the replica is ready.
func (l *Lab) StartReplica(ctx context.Context, name string, part Part) (*Replica, error) {
	r, err := l.LaunchReplica(name, part)
	if err != nil {
		return nil, err
	}
	return r, r.Await(ctx, name+" to be ready", r.Ready)
}

// LaunchReplica is StartReplica without the wait.
func (l *Lab) LaunchReplica(name string, part Part) (*Replica, error) {
	kubeconfig, err := l.WriteFile(name+".kubeconfig", part.Credentials.Kubeconfig())
	if err != nil {
		return nil, err
	}
	r := new(Replica)
	for _, addr := range []*netip.AddrPort{&r.health, &r.metrics} {
		if *addr, err = l.FreeAddr(); err != nil {
			return nil, err
		}
	}
	args := []string{part.Command, "--kubeconfig=" + kubeconfig, "--health-bind-addr=" + r.health.String(), "--metrics-bind-addr=" + r.metrics.String()}
	if part.Namespace != "" {
		args = append(args, "--leader-election-namespace="+part.Namespace)
	}
	args = append(args, part.Args...)
	if part.Binary == "" {
		r.Process, err = l.StartComponent(name, Holdfast, args...)
	} else {
		r.Process, err = l.Start(name, part.Binary, args...)
	}
	return r, err
}

// Ready returns nil if the replica's readiness check passes.
func (r *Replica) Ready(ctx context.Context) error {
	_, err := Get(ctx, "http://"+r.health.String()+"/readyz")
	return err
}

// Metrics scrapes the replica.
func (r *Replica) Metrics(ctx context.Context) (Metrics, error) {
	page, err := Get(ctx, "http://"+r.metrics.String()+"/metrics")
	return Metrics(page), err
}

// Metrics are a page in Prometheus' text format.
type Metrics string

// Value is that of the first series whose name and labels begin with prefix.
func (m Metrics) Value(prefix string) (float64, error) {
	for line := range strings.Lines(string(m)) {
		if strings.HasPrefix(line, prefix) {
			fields := strings.Fields(line)
			return strconv.ParseFloat(fields[len(fields)-1], 64)
		}
	}
	return 0, fmt.Errorf("there is no series %s", prefix)
}
