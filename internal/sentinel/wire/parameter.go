// Package wire has what the sentinel's writers, its agents and its admission policy
// agree on: the policy's parameter, and the messages between an agent and a writer.
package wire

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// These names are the same in every installation, so a cluster has only one sentinel.
const (
	// PolicyName is that of the ValidatingAdmissionPolicy, and of its binding.
	PolicyName = "holdfast-sentinel"
	// LeaseName is that of the writers' election Lease.
	LeaseName = "holdfast-sentinel"
	// ParameterName is that of the policy's parameter, a ServiceAccount that is bound to nothing.
	//
	// An API server always watches ServiceAccounts, and is not ready before it has them. Its
	// cache of a custom resource is empty after a restart, and that of ConfigMaps stops for
	// good when the last policy that needs it is removed (kubernetes/kubernetes#130887).
	ParameterName = "holdfast-sentinel-hold"
)

// The parameter's annotations.
const (
	// ExpiresAnnotation is when the policy stops holding, in RFC 3339. The leading writer
	// keeps moving it. Without it, the policy refuses nothing.
	ExpiresAnnotation = "holdfast.dev/expires"
	// ExtendAnnotation is a later time than that, which an operator may set.
	ExtendAnnotation = "holdfast.dev/extend-until"
	// LetGoAnnotation has the nodes that the policy does not hold, joined by commas, or [All].
	LetGoAnnotation = "holdfast.dev/let-go"
	// PeriodAnnotation is [Parameter.Period].
	PeriodAnnotation = "holdfast.dev/period"
	// AgentsAnnotation is [Parameter.Agents].
	AgentsAnnotation = "holdfast.dev/agents"
	// WriterPrefix and a pod's name are the annotation in which a writer announces itself.
	WriterPrefix = "writer.holdfast.dev/"
)

const (
	// All lets every node go.
	All = "*"
	// maxLetGo leaves room for the other annotations in the 256 KiB that all may have.
	maxLetGo = 200 << 10

	// MaxWriters bounds an agent's connections.
	MaxWriters = 16
	// JoinsPerSecond is how many agents a writer accepts. 5,000 join a new one in half a minute.
	JoinsPerSecond = 200

	// PeriodsPerGrace is how many periods the controller manager's grace period has.
	PeriodsPerGrace = 5
	// DefaultPeriod is the period under Kubernetes' default grace period.
	DefaultPeriod = 10 * time.Second
	// MinPeriod keeps a parameter from dictating a busy loop.
	MinPeriod = time.Second
)

// Parameter is what the policy's parameter says.
type Parameter struct {
	// Expires is zero if the policy holds nothing.
	Expires time.Time
	// Extended is zero unless an operator has set it.
	Extended time.Time
	LetGo    sets.Set[string]
	// Period is the unit of the sentinel's timeouts: a fifth of the grace period.
	Period time.Duration
	// Agents is how many there are. The more, the less often each reads the parameter.
	Agents int
	// Writers are in the order of their names.
	Writers []Writer
}

// Writer is where an agent finds a writer, and how it knows that one.
type Writer struct {
	Pod     string         `json:"pod"`
	Address netip.AddrPort `json:"address"`
	// Key is the fingerprint of its certificate, which lasts as long as its process.
	Key string `json:"key"`
}

// ReadParameter leaves out what does not parse, as the policy does.
func ReadParameter(account *corev1.ServiceAccount) Parameter {
	annotations := account.Annotations
	p := Parameter{LetGo: sets.New(strings.Split(annotations[LetGoAnnotation], ",")...).Delete("")}
	p.Expires, _ = time.Parse(time.RFC3339, annotations[ExpiresAnnotation])
	p.Agents, _ = strconv.Atoi(annotations[AgentsAnnotation])
	p.Extended, _ = time.Parse(time.RFC3339, annotations[ExtendAnnotation])
	period, _ := time.ParseDuration(annotations[PeriodAnnotation])
	p.Period = max(cmp.Or(period, DefaultPeriod), MinPeriod)
	for name, value := range annotations {
		pod, isWriter := strings.CutPrefix(name, WriterPrefix)
		address, key, _ := strings.Cut(value, " ")
		if address, err := netip.ParseAddrPort(address); isWriter && err == nil && key != "" {
			p.Writers = append(p.Writers, Writer{Pod: pod, Address: address, Key: key})
		}
	}
	slices.SortFunc(p.Writers, func(a, b Writer) int { return cmp.Compare(a.Pod, b.Pod) })
	return p
}

// HoldsUntil returns when the policy stops holding, or zero if it holds nothing.
func (p Parameter) HoldsUntil() time.Time {
	if !p.Expires.IsZero() && p.Extended.After(p.Expires) {
		return p.Extended
	}
	return p.Expires
}

// Holds reports whether the policy keeps a node Ready, until it expires.
func (p Parameter) Holds(node string) bool { return !p.Expires.IsZero() && !p.LetGo.HasAny(node, All) }

// Annotation returns the one in which w announces itself.
func (w Writer) Annotation() (name, value string) {
	return WriterPrefix + w.Pod, fmt.Sprint(w.Address, " ", w.Key)
}

// FormatLetGo returns the value of [LetGoAnnotation]. If the names do not fit, it lets all nodes go.
func FormatLetGo(nodes sets.Set[string]) string {
	if list := strings.Join(sets.List(nodes), ","); len(list) <= maxLetGo {
		return list
	}
	return All
}
