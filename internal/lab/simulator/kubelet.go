package simulator

import (
	"slices"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/lab/outage"
)

// The backoff of Kubernetes' lease controller.
const (
	minBackoff = 200 * time.Millisecond
	maxBackoff = 7 * time.Second
)

// podStartTime is how long a kubelet takes to start or stop a pod, or to report on one.
const podStartTime = 200 * time.Millisecond

// kubelet is a node's, from one boot to the next.
type kubelet struct {
	process
	node    *node
	backoff time.Duration
	// refusedAt is when a refusal broke its watches, or never. Without them it
	// sees neither new pods nor that it has been marked, until watchesAt.
	refusedAt, watchesAt time.Duration
	renewAgain           func()
}

// period is how often kubelets really renew.
func (c *Cluster) period() time.Duration {
	if c.layout.Renewal != (outage.Span{}) {
		return c.layout.Renewal.At(c.timings)
	}
	return c.timings.Renewal
}

func (n *node) boot(takes time.Duration) {
	k := &kubelet{process: process{clock: &n.clock}, node: n, refusedAt: never, watchesAt: n.now + takes}
	n.kubelet, k.renewAgain = k, k.renew
	if n.registered && n.writeTime.IsZero() { // It was there before the simulation began.
		n.writeTime = n.time().Add(takes - n.period())
		n.renewTime = n.writeTime
	}
	n.after(takes, k.renewAgain)
}

func (n *node) powerOff() {
	if n.kubelet != nil {
		n.kubelet.stopped, n.kubelet = true, nil
	}
	for _, p := range n.pods {
		p.running, p.stopped, p.hung = false, false, false
	}
}

func (n *node) connected() bool { return n.apiUp.now() && !n.cut && !n.hung && !n.unsigned }

func (n *node) watching() bool {
	return n.kubelet != nil && n.connected() && n.kubelet.refusedAt == never && n.now >= n.kubelet.watchesAt
}

func (k *kubelet) renew() {
	n := k.node
	if k.stopped {
		return
	}
	if !n.connected() {
		k.backoff = min(max(2*k.backoff, minBackoff), maxBackoff)
		if n.hung || n.etcdStopped { // The request times out first.
			n.after(n.timings.Renewal+k.backoff, k.renewAgain)
			return
		}
		k.refusedAt = min(k.refusedAt, k.now)
		n.after(k.backoff, k.renewAgain)
		return
	}

	k.backoff = 0
	if k.refusedAt != never {
		// A watch backs off for about as long as it has failed, and for at most 6 R.
		k.refusedAt, k.watchesAt = never, k.now+n.random(min(k.now-k.refusedAt, 6*n.timings.Renewal)/2)
	}
	if !n.registered {
		n.registered, n.notReady, k.watchesAt = true, true, k.now
		n.changed()
	}
	n.heartbeats++
	n.renewTime, n.writeTime = n.time().Add(n.skew), n.time()
	n.renews.extend(k.now, k.now+n.renewalLasts())
	if n.watching() {
		n.syncStatus()
	}
	n.after(n.period()+n.random(n.period()/25), k.renewAgain)
}

// noticePods has the kubelet act on a change to its pods, if it can see or report that.
func (n *node) noticePods() {
	if !n.podsChanged || !n.watching() {
		return
	}
	n.podsChanged = false
	n.kubelet.after(podStartTime, func() {
		if n.podsChanged = !n.watching(); !n.podsChanged {
			n.syncPods()
		}
	})
}

// syncStatus corrects the status of the node, and of its pods.
func (n *node) syncStatus() {
	if !n.ready() {
		n.marked.set(false, n.now)
		n.markedAt = time.Time{}
		n.changed()
	}
	n.syncPods()
}

// syncPods starts and stops pods as the API server says, and reports on them.
func (n *node) syncPods() {
	n.pods = slices.DeleteFunc(n.pods, func(p *pod) bool {
		switch {
		case p.terminating:
			n.removePod(p)
			return true
		case !p.running:
			n.addresses++
			p.running, p.address = true, address(10, n.addresses, 8080)
			n.changed()
		}
		n.setReady(p, p.serving())
		return false
	})
}

// renewalLasts is how long after a renewal a node still counts as renewing.
func (c *Cluster) renewalLasts() time.Duration { return c.period() + c.period()/10 }

// silences has the times from each last renewal before a gap until the next.
func (n *node) silences() periods {
	gaps := n.renews.not()
	for i := range gaps {
		gaps[i].start = max(0, gaps[i].start-n.renewalLasts())
	}
	return gaps
}

func (n *node) requestsCertificate() bool {
	return n.unsigned && n.kubelet != nil && !n.cut && !n.hung
}
