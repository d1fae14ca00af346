package sentinel

import (
	"context"
	"encoding/json"
	"errors"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	metav1apply "k8s.io/client-go/applyconfigurations/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/kube/nodehold"
	"github.com/holdfast-k8s/holdfast/internal/sentinel/wire"
)

// leaveTimeout fits in the time that a pod has to terminate.
const leaveTimeout = 3 * time.Second

var errNoPod = errors.New("the writer's own pod has no address, or does not exist: check --pod-name")

// changes are annotations to set, or to remove if nil.
type changes map[string]*string

// parameter keeps the policy's parameter. Every writer announces itself there, and the
// leader writes the rest.
type parameter struct {
	*Writer
	accounts corev1client.ServiceAccountInterface
	polls    chan poll

	mu   sync.Mutex
	last wire.Parameter
	// The parameter was last read at readAt. Its expiry last moved at movedAt, and has
	// kept moving since holdingSince.
	readAt, movedAt, holdingSince time.Time
}

type poll struct {
	plan hold.Plan
	role nodehold.Role
}

func newParameter(w *Writer) *parameter {
	return &parameter{Writer: w, accounts: w.clients.parameter.ServiceAccounts(w.caches.namespace), polls: make(chan poll, 1)}
}

// follow replaces a poll that is still waiting. Only one goroutine calls it.
func (p *parameter) follow(plan hold.Plan, role nodehold.Role) {
	select {
	case <-p.polls:
	default:
	}
	p.polls <- poll{plan, role}
}

// run moves the expiry only after a poll, so a writer that reaches no verdicts prolongs no hold.
func (p *parameter) run(ctx context.Context) {
	log, period, logErrors := klog.FromContext(ctx), p.cfg.period(), rate.Sometimes{Interval: time.Minute}
	var reported standing
	started := time.Now()
	for {
		var next poll
		select {
		case next = <-p.polls:
		case <-ctx.Done():
			return
		}
		p.agents.forgetHidden(time.Now())
		p.reportStanding(log, &reported)
		due := time.Since(p.readAt) >= period/3 || !p.ready.Load()
		if !due && next.role == nodehold.Leader && len(next.plan.Nodes) > 0 && !p.cfg.ObserveOnly {
			due = !p.letGo(next.plan, p.last).Equal(p.last.LetGo)
		}
		if !due {
			continue
		}

		bounded, cancel := context.WithTimeout(ctx, period/2)
		err := p.update(bounded, func(current wire.Parameter) (changes, error) { return p.changesFor(next, current) })
		cancel()
		// A kubelet reports a pod's address a moment after it has started the container.
		early := errors.Is(err, errNoPod) && time.Since(started) < period
		if err != nil && !early && ctx.Err() == nil {
			logErrors.Do(func() { log.Error(err, "Cannot keep the policy's parameter", "serviceAccount", wire.ParameterName) })
		}
	}
}

func (p *parameter) changesFor(next poll, current wire.Parameter) (changes, error) {
	c := changes{}
	if pod, staying := p.caches.ownPod(p.cfg.Pod); staying || pod == nil {
		self, err := p.self(pod)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(current.Writers, self) {
			name, value := self.Annotation()
			c[name], c[wire.PeriodAnnotation] = &value, new(p.cfg.period().String())
		}
	}
	if p.role() != nodehold.Leader {
		return c, nil
	}

	if agents := p.caches.agentCount(); agents != current.Agents {
		c[wire.AgentsAnnotation] = new(strconv.Itoa(agents))
	}
	for _, writer := range current.Writers {
		if _, staying := p.caches.ownPod(writer.Pod); !staying {
			name, _ := writer.Annotation()
			c[name] = nil
		}
	}
	switch standsDown := p.standing() != notStandingDown; {
	case standsDown && !current.Expires.IsZero():
		c[wire.ExpiresAnnotation], c[wire.LetGoAnnotation] = nil, nil
	case !standsDown && next.role == nodehold.Leader:
		c[wire.ExpiresAnnotation] = new(p.route.serverTime().Add(p.cfg.MaxHold).UTC().Format(time.RFC3339))
		if letGo := p.letGo(next.plan, current); !letGo.Equal(current.LetGo) {
			c[wire.LetGoAnnotation] = new(wire.FormatLetGo(letGo))
		}
	}
	return c, nil
}

func (p *parameter) self(pod *corev1.Pod) (wire.Writer, error) {
	if pod == nil {
		return wire.Writer{}, errNoPod
	}
	ip, assigned := podIP(pod)
	listening, err := netip.ParseAddrPort(p.net.Listener.Addr().String())
	if err == nil && !assigned {
		err = errNoPod
	}
	return wire.Writer{Pod: pod.Name, Address: netip.AddrPortFrom(ip, listening.Port()), Key: p.key}, err
}

// letGo returns the nodes that the policy must not hold. Those that would never be held are
// among them before they are late, since no writer may be left by then.
func (p *parameter) letGo(plan hold.Plan, current wire.Parameter) sets.Set[string] {
	nodes, leases := sets.New[string](), p.caches.Leases.Leases(corev1.NamespaceNodeLease)
	for name, node := range p.caches.ReadNodes() {
		verdict, late := plan.Nodes[name]
		_, noLease := leases.Get(name)
		switch {
		case node.NeverHeld(),
			noLease != nil && node.Override != hold.OverrideKeep, // It gets no verdict.
			verdict.State == hold.NodeUnseen && current.LetGo.HasAny(name, wire.All),
			verdict.State != hold.NodeUnseen && late && !verdict.Held:
			nodes.Insert(name)
		}
	}
	return nodes
}

// update creates the parameter if it must, and changes it as it is.
func (p *parameter) update(ctx context.Context, change func(wire.Parameter) (changes, error)) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		account, err := p.accounts.Get(ctx, wire.ParameterName, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			account, err = p.create(ctx)
		}
		if err != nil {
			return err
		}
		c, err := change(wire.ReadParameter(account))
		if err == nil && len(c) > 0 {
			account, err = p.patch(ctx, account, c)
		}
		if err == nil {
			p.observe(wire.ReadParameter(account), time.Now())
		}
		return err
	})
}

// create uses server-side apply, the one way to create that RBAC can limit to a name. The
// parameter goes with the election Lease, which the chart owns.
func (p *parameter) create(ctx context.Context) (*corev1.ServiceAccount, error) {
	account := corev1apply.ServiceAccount(wire.ParameterName, p.caches.namespace).WithAutomountServiceAccountToken(false)
	if lease, err := p.caches.Leases.Leases(p.caches.namespace).Get(p.elector.Lease().Name); err == nil {
		account.WithOwnerReferences(metav1apply.OwnerReference().
			WithAPIVersion("coordination.k8s.io/v1").WithKind("Lease").WithName(lease.Name).WithUID(lease.UID))
	}
	return p.accounts.Apply(ctx, account, metav1.ApplyOptions{FieldManager: "holdfast-sentinel", Force: true})
}

func (p *parameter) patch(ctx context.Context, read *corev1.ServiceAccount, c changes) (*corev1.ServiceAccount, error) {
	type metadata struct {
		ResourceVersion string  `json:"resourceVersion"`
		Annotations     changes `json:"annotations"`
	}
	patch, err := json.Marshal(map[string]metadata{"metadata": {read.ResourceVersion, c}})
	if err != nil {
		return nil, err
	}
	return p.accounts.Patch(ctx, read.Name, types.MergePatchType, patch, metav1.PatchOptions{})
}

func (p *parameter) observe(current wire.Parameter, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	period := p.cfg.period()
	if p.last.Expires.IsZero() || now.Sub(p.movedAt) > 2*period {
		p.holdingSince = now
	}
	if current.Expires.IsZero() || !current.Expires.Equal(p.last.Expires) {
		p.movedAt = now
	}
	p.last, p.readAt = current, now
	p.agents.setWriters(current.Writers, p.movedAt.Add(period))
	if slices.ContainsFunc(current.Writers, func(w wire.Writer) bool { return w.Key == p.key }) {
		p.ready.Store(true)
	}
}

// holds reports whether the policy has been told to hold a node, without a pause for two periods.
func (p *parameter) holds(node string, now time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	period := p.cfg.period()
	return p.last.Holds(node) && now.Sub(p.movedAt) < period && now.Sub(p.holdingSince) > 2*period
}

func (p *parameter) expires() time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.last.HoldsUntil()
}

// leave ends the hold if this is the last writer. When all nodes are drained and switched
// off, no agent is left to do that.
func (p *parameter) leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	self, _ := p.caches.ownPod(p.cfg.Pod)
	if self == nil || !p.ready.Load() {
		return
	}
	// The cache has stopped, and may lack the deletion of another writer.
	pods, err := p.clients.parameter.Pods(self.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "spec.serviceAccountName=" + self.Spec.ServiceAccountName})
	if err == nil {
		err = p.update(ctx, func(current wire.Parameter) (changes, error) {
			c := changes{wire.WriterPrefix + self.Name: nil}
			stays := func(pod corev1.Pod) bool {
				announced := slices.ContainsFunc(current.Writers, func(w wire.Writer) bool { return w.Pod == pod.Name })
				return announced && pod.DeletionTimestamp == nil
			}
			if !slices.ContainsFunc(pods.Items, stays) {
				c[wire.ExpiresAnnotation] = nil
			}
			return c, nil
		})
	}
	if err != nil {
		klog.FromContext(ctx).Info("Leaving the policy's parameter as it is", "reason", err)
	}
}
