package player

import (
	"context"
	"errors"
	"slices"
	"strconv"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/kube/informer"
	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/outage"
	"github.com/holdfast-k8s/holdfast/internal/lab/sentinellab"
	"github.com/holdfast-k8s/holdfast/internal/lab/web"
)

// caches have what is observed of the tenant.
type caches struct {
	nodes  *informer.Informer[*corev1.Node]
	pods   *informer.Informer[*corev1.Pod]
	slices *informer.Informer[*discoveryv1.EndpointSlice]
	// election has the Lease on which the controller manager, or the sentinel, records a hold.
	election *informer.Informer[*coordinationv1.Lease]
}

func watch[T informer.Object](ctx context.Context, cluster *lab.Cluster, source cache.ListerWatcher, example T, changed worker.Signal) (*informer.Informer[T], error) {
	return lab.Watch(ctx, cluster, source, example, informer.Options[T]{Changed: func(informer.Change[T]) { changed.Send() }})
}

func (c *Cluster) startObserving(ctx context.Context) error {
	c.caller = newCaller(c.nodes)
	return errors.Join(c.resumeObserving(ctx), c.lab.Go(c.caller.run), c.lab.Go(func(ctx context.Context) { c.latency.run(ctx, c.tenant) }))
}

// resumeObserving starts new informers, since those that have lost their server may back off for a minute.
func (c *Cluster) resumeObserving(ctx context.Context) error {
	defer c.latency.resume()
	client, namespace := c.tenant.Client, metav1.NamespaceDefault
	var errs [4]error
	c.caches.nodes, errs[0] = watch(ctx, c.tenant, informer.Source(client.CoreV1().Nodes(), "", ""), &corev1.Node{}, c.changed)
	c.caches.pods, errs[1] = watch(ctx, c.tenant, informer.Source(client.CoreV1().Pods(namespace), "app="+web.Name, ""), &corev1.Pod{}, c.changed)
	c.caches.slices, errs[2] = watch(ctx, c.tenant,
		informer.Source(client.DiscoveryV1().EndpointSlices(namespace), discoveryv1.LabelServiceName+"="+web.Name, ""), &discoveryv1.EndpointSlice{}, c.changed)
	election := types.NamespacedName{Namespace: metav1.NamespaceSystem, Name: "kube-controller-manager"}
	if c.opts.Setup == outage.Sentinel {
		election = sentinellab.Lease()
	}
	c.caches.election, errs[3] = watch(ctx, c.tenant,
		informer.Source(client.CoordinationV1().Leases(election.Namespace), "", "metadata.name="+election.Name), &coordinationv1.Lease{}, c.changed)
	return errors.Join(errs[:]...)
}

// Observe implements [outage.Cluster].
func (c *Cluster) Observe(ctx context.Context) (o outage.Observation, err error) {
	o.Nodes = c.observeNodes()
	if o.Unsigned, err = c.certificates.unsigned(); err != nil {
		return o, err
	}
	if c.prober != nil {
		err = c.prober.observe(&o)
	} else {
		o.Holding = slices.ContainsFunc(c.caches.election.List(), func(l *coordinationv1.Lease) bool {
			return metav1.HasAnnotation(l.ObjectMeta, hold.SinceAnnotation)
		})
		o.ManagerRunning, err = running(c.manager.current()), c.manager.check()
	}

	var targets []target
	o.Pods, targets = c.observePods()
	for i, answered := range c.caller.answers(ctx, targets) {
		o.Pods[i].Serves = answered
	}
	return o, errors.Join(err, context.Cause(ctx))
}

func (c *Cluster) observeNodes() []outage.Node {
	nodes := make([]outage.Node, c.nextNode)
	for _, node := range c.caches.nodes.List() {
		nodes[nodeNumber(node.Name)] = outage.Node{
			Marked: slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
				return c.Type == corev1.NodeReady && c.Status == corev1.ConditionUnknown
			}),
			HeldTaint:     slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == hold.HeldTaint }),
			HeldCondition: slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == hold.HeldCondition }),
		}
	}
	return nodes
}

// observePods returns the pods without Serves, and for each where to call it.
func (c *Cluster) observePods() (pods []outage.Pod, targets []target) {
	endpoints := map[types.UID]discoveryv1.Endpoint{}
	for _, slice := range c.caches.slices.List() {
		for _, endpoint := range slice.Endpoints {
			if ptr.Deref(endpoint.Conditions.Ready, true) {
				endpoints[endpoint.TargetRef.UID] = endpoint
			}
		}
	}
	for _, pod := range c.caches.pods.List() {
		revision, _ := strconv.Atoi(pod.Annotations[revisionAnnotation]) // The first template has none.
		to := target{ip: pod.Status.PodIP}
		// Clients go by the EndpointSlice, which may have an address that the pod no longer has.
		if endpoint, ok := endpoints[pod.UID]; ok {
			to = target{ip: endpoint.Addresses[0], endpoint: true}
			delete(endpoints, pod.UID)
		}
		targets = append(targets, to)
		pods = append(pods, outage.Pod{
			ID:          string(pod.UID),
			Node:        nodeNumber(pod.Spec.NodeName),
			Endpoint:    to.endpoint,
			Terminating: pod.DeletionTimestamp != nil,
			Outdated:    revision != c.revision,
			Removed: slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
				return c.Reason == hold.NotAnsweringReason || c.Reason == hold.NodeSilentReason
			}),
		})
	}
	// These have no pod in the cache, which is most likely because it was deleted.
	for uid, endpoint := range endpoints {
		targets = append(targets, target{ip: endpoint.Addresses[0], endpoint: true})
		pods = append(pods, outage.Pod{
			ID: string(uid), Node: nodeNumber(ptr.Deref(endpoint.NodeName, "")), Endpoint: true, Terminating: true, Outdated: c.revision > 0,
		})
	}
	return pods, targets
}
