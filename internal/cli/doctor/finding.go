package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/holdfast-k8s/holdfast/internal/cli/terminal"
)

// Severity says how much a finding matters.
type Severity string

// The values of Severity.
const (
	// Error means that a tenant, or the sentinel's cluster, is not protected, or would be harmed by a hold.
	Error Severity = "error"
	// Warning means that protection is weaker than it seems.
	Warning Severity = "warning"
	// Unknown means that a check could not be made.
	Unknown Severity = "unknown"
	// OK means that a check has passed.
	OK Severity = "ok"
)

// Check is a group of findings.
type Check string

// The values of Check.
const (
	checkProber       Check = "prober"
	checkConfig       Check = "config"
	checkRBAC         Check = "rights"
	checkTenants      Check = "tenants"
	checkSecrets      Check = "secrets"
	checkReachability Check = "reachability"
	checkDependents   Check = "dependents"
	checkGrace        Check = "grace"
	checkAPIServer    Check = "api-server"

	checkPolicy    Check = "policy"
	checkParameter Check = "parameter"
	checkWriters   Check = "writers"
	checkAgents    Check = "agents"
	checkBinds     Check = "binds"
)

var (
	severities = []Severity{OK, Unknown, Warning, Error}
	checks     = []Check{
		checkProber, checkConfig, checkRBAC, checkTenants, checkSecrets, checkReachability, checkDependents, checkGrace, checkAPIServer,
		checkPolicy, checkParameter, checkWriters, checkAgents, checkBinds,
	}
)

// Finding is one result, with all the tenants that it is true of. Its text is
// safe for a terminal.
type Finding struct {
	Severity Severity `json:"severity"`
	Check    Check    `json:"check"`
	Message  string   `json:"message"`
	// Advice says what to do. Only a check that has passed has none.
	Advice string `json:"advice,omitempty"`
	// Tenants are each NAMESPACE/NAME. There are none for the host as a whole.
	Tenants []string `json:"tenants,omitempty"`
}

// Worst returns the highest severity among findings.
func Worst(findings []Finding) Severity {
	worst := 0
	for _, f := range findings {
		worst = max(worst, slices.Index(severities, f.Severity))
	}
	return severities[worst]
}

// collector groups equal findings of many tenants. Any goroutine may add to it.
type collector struct {
	mu      sync.Mutex
	tenants map[findingKey][]string
}

type findingKey struct {
	severity        Severity
	check           Check
	message, advice string
}

// A scope adds findings about one tenant, or about the host.
type scope struct {
	collector *collector
	tenant    string
}

func (c *collector) host() scope { return scope{collector: c} }

func (c *collector) of(tenant fmt.Stringer) scope { return scope{c, tenant.String()} }

func (s scope) pass(check Check, message string) { s.add(OK, check, message, "") }

func (s scope) add(severity Severity, check Check, message, advice string) {
	key := findingKey{severity, check, terminal.Safe(message), terminal.Safe(advice)}
	s.collector.mu.Lock()
	defer s.collector.mu.Unlock()
	tenants := s.collector.tenants[key]
	if s.tenant != "" {
		tenants = append(tenants, s.tenant)
	}
	s.collector.tenants[key] = tenants
}

// findings has the worst last, where a terminal leaves them in view.
func (c *collector) findings() (findings []Finding) {
	for key, tenants := range c.tenants {
		slices.Sort(tenants)
		findings = append(findings, Finding{key.severity, key.check, key.message, key.advice, slices.Compact(tenants)})
	}
	slices.SortFunc(findings, func(a, b Finding) int {
		return cmp.Or(
			cmp.Compare(slices.Index(severities, a.Severity), slices.Index(severities, b.Severity)),
			cmp.Compare(slices.Index(checks, a.Check), slices.Index(checks, b.Check)),
			cmp.Compare(a.Message, b.Message), cmp.Compare(a.Advice, b.Advice))
	})
	return findings
}
