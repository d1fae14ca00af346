package lab

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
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
	command         string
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
	r := &Replica{command: part.Command}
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

// MetricsAddr is where the replica serves /metrics.
func (r *Replica) MetricsAddr() netip.AddrPort { return r.metrics }

// Metric scrapes the replica for holdfast_COMMAND_SERIES, as [Metrics.Value] finds it. More
// labels can be given as key=value.
func (r *Replica) Metric(ctx context.Context, series string, labels ...string) (float64, error) {
	page, err := Get(ctx, "http://"+r.metrics.String()+"/metrics")
	if err != nil {
		return 0, err
	}
	for _, label := range labels {
		key, value, _ := strings.Cut(label, "=")
		series += fmt.Sprintf("{%s=%q}", key, value)
	}
	return Metrics(page).Value("holdfast_" + r.command + "_" + series)
}

// Metrics are a page in Prometheus' text format.
type Metrics string

// ErrNoSeries is why a metric has no value.
var ErrNoSeries = errors.New("no such series")

// Value is that of the first series with this name and at least these labels: name{key="value"}.
func (m Metrics) Value(series string) (float64, error) {
	split := func(text string) []string {
		return strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune("{,} \n", r) })
	}
	want := split(series)
	for line := range strings.Lines(string(m)) {
		if fields := split(line); len(fields) > 1 && fields[0] == want[0] && sets.New(fields...).HasAll(want...) {
			return strconv.ParseFloat(fields[len(fields)-1], 64)
		}
	}
	return 0, fmt.Errorf("%w: %s", ErrNoSeries, series)
}
