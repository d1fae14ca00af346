package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/cli/terminal"
	"github.com/holdfast-k8s/holdfast/internal/hold/incident"
	"github.com/holdfast-k8s/holdfast/internal/prober/status"
)

// Explanation is the output of holdfast explain. Its text is safe for a terminal.
type Explanation struct {
	// Time is the cluster's.
	Time    time.Time `json:"time"`
	Subject string    `json:"subject"`
	Part    Part      `json:"part"`
	State   string    `json:"state"`
	Since   time.Time `json:"since,omitzero"`
	// Summary, Why and Next are sentences for people.
	Summary string   `json:"summary"`
	Why     []string `json:"why"`
	Next    []string `json:"next"`
	// Incident is the present hold or, without one, the last.
	Incident *Incident `json:"incident,omitempty"`
	Commands []Command `json:"commands"`

	host *Host
}

// Command is something that an operator may do.
type Command struct {
	// When is the reason to run it.
	When    string `json:"when"`
	Command string `json:"command"`
}

// Explain says what is happening to the one tenant, node or cluster that is named. A
// tenant's name comes first, and in a host with no hold of its own the cluster's name stands for a held tenant.
// With [Selection.Lenient], it returns nil for an unknown name.
func (h *Host) Explain(ctx context.Context, selection Selection) (*Explanation, error) {
	name := selection.Names[0]
	wider := selection
	// NAMESPACE/NAME is a tenant's, and needs no permission in another namespace.
	if !strings.Contains(strings.TrimPrefix(name, nodePrefix), "/") {
		wider.Names = []string{name, ClusterName}
	}
	r, err := h.read(ctx, wider)
	if err != nil {
		return nil, err
	}

	node := strings.TrimPrefix(name, nodePrefix)
	held := r.reportedAs(func(view status.Tenant) bool { return view.Held })
	tenants, notFound := Selection{Namespace: selection.Namespace, Names: selection.Names}.Pick(r.Tenants)
	switch {
	case notFound == nil:
		return h.explainTenant(r.Snapshot, tenants[0]), nil
	case slices.ContainsFunc(r.Tenants, func(t TenantRecords) bool { return selection.means(name, t) }): // several
		return nil, notFound
	case r.cluster != nil && name == ClusterName:
		h.noteHeld(held)
		return h.explainCluster(r.cluster), nil
	case name == ClusterName && r.clusterErr == nil && len(held) > 0:
		h.noteHeld(held[1:])
		return h.explainTenant(r.Snapshot, held[0]), nil
	case r.cluster != nil:
		if found := r.cluster.where(func(n NodeStatus) bool { return n.Name == node }); len(found) > 0 {
			return h.explainNode(r.cluster, found[0]), nil
		}
		r.clusterErr = r.cluster.nodesErr
	}

	// The prober has no verdicts on single nodes.
	switch tenants = r.withLateNode(node); {
	case len(tenants) == 1:
		h.note("%s is a late node of %s, which the prober holds as a whole", node, tenants[0])
		return h.explainTenant(r.Snapshot, tenants[0]), nil
	case r.clusterErr != nil:
		return nil, fmt.Errorf("%w, and %w", notFound, r.clusterErr)
	case selection.Lenient:
		return nil, nil
	case name == ClusterName:
		return nil, fmt.Errorf("%w; name a tenant", ErrNoCluster)
	case r.cluster == nil:
		return nil, fmt.Errorf("%w; for a tenant's node, name the tenant", notFound)
	default:
		return nil, fmt.Errorf("there is no tenant or node %q", name)
	}
}

// noteHeld keeps an explanation from passing for all that is wrong.
func (h *Host) noteHeld(others []TenantRecords) {
	var names []string
	for _, t := range others {
		names = append(names, t.String())
	}
	if len(names) > 0 {
		h.note("The prober also holds %s. Name a tenant to have it explained.", someOf(names, len(names)))
	}
}

func (h *Host) newExplanation(subject string, part Part, state string, since time.Time) *Explanation {
	e := &Explanation{
		Time: h.clock.now().UTC().Truncate(time.Second), Subject: terminal.Safe(subject), Part: part, State: state, Since: since,
		Why: []string{}, Next: []string{}, Commands: []Command{}, host: h,
	}
	if e.Summary = fmt.Sprintf("%s: %s", e.Subject, state); !since.IsZero() {
		e.Summary += " since " + e.when(since)
	}
	e.Summary += ", under the " + string(part)
	return e
}

func (e *Explanation) when(t time.Time) string { return when(t, e.Time) }

func (e *Explanation) why(format string, args ...any) {
	e.Why = append(e.Why, terminal.Safe(fmt.Sprintf(format, args...)))
}

func (e *Explanation) next(format string, args ...any) {
	e.Next = append(e.Next, terminal.Safe(fmt.Sprintf(format, args...)))
}

func (e *Explanation) suggest(when string, words ...string) {
	if namespace := e.host.opts.ProberNamespace; namespace != "" {
		words = append(words, "--prober-namespace", namespace)
	}
	if namespace := e.host.opts.LeaseNamespace; namespace != "" && words[0] != "doctor" { // which has no such flag
		words = append(words, "--lease-namespace", namespace)
	}
	e.Commands = append(e.Commands, Command{when, e.host.commandLine(append([]string{"holdfast"}, words...)...)})
}

// recall takes the latest of a subject's incidents, which are oldest first.
func (e *Explanation) recall(incidents []Incident, subject string) {
	for _, i := range incidents {
		if i.Subject() == subject {
			e.Incident = &i
		}
	}
}

// ongoing returns the present hold's incident, which is zero if that is not recorded.
func (e *Explanation) ongoing() Incident {
	if e.Incident == nil || !e.Incident.Ongoing {
		return Incident{}
	}
	return *e.Incident
}

// gracePeriod has the length if that is known.
func (e *Explanation) gracePeriod() string {
	if e.Incident == nil || e.Incident.grace == 0 {
		return "grace period"
	}
	return fmt.Sprintf("grace period of %v", e.Incident.grace)
}

// describeLate says which nodes are late, and what their zones suggest.
func (e *Explanation) describeLate(sum incident.Summary) {
	if sum.Late == 0 {
		e.why("No node is late.")
		return
	}
	if len(sum.Names) == 0 {
		e.why("%d of %d nodes have stopped renewing their leases.", sum.Late, sum.Nodes)
	} else {
		e.why("%d of %d nodes have stopped renewing their leases: %s.", sum.Late, sum.Nodes, someOf(sum.Names, sum.Late))
	}
	if len(sum.Zones) > 0 {
		e.why("Late by zone: %s.", DescribeZones(sum.Zones, terminal.Safe))
	}
	inWholeZones := 0
	for _, z := range sum.Zones {
		if z.Late == z.Nodes && z.Name != "" {
			inWholeZones += z.Late
		}
	}
	switch {
	case sum.Late == 1:
	case sum.Late == sum.Nodes:
		e.why("All are late, though the API server answers. Look at the kubelets' path to it: load balancer, DNS, certificates, NAT.")
	case inWholeZones == sum.Late:
		e.why("Only whole zones are late. Look at their network and power.")
	}
}
