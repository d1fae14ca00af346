package player

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
	"github.com/holdfast-k8s/holdfast/internal/lab/outage"
)

func (c *Cluster) startNodes(ctx context.Context) (err error) {
	s, timings := c.scenario, c.opts.Timings
	c.nextNode = s.Workers + s.ControlPlane
	c.nodes, err = c.opts.Nodes(ctx, c.tenant, lab.NodeOptions{
		Count:                s.Workers,
		Zones:                s.ZoneNames(),
		LeaseDurationSeconds: int32(4 * timings.Renewal.Seconds()),
		Renewal:              s.Renewal.At(timings),
	})
	c.access = newAccess(c.nodes)
	if err != nil || s.ControlPlane == 0 && s.Renewal == (outage.Span{}) && c.opts.Setup != outage.NoRoute {
		return err
	}
	return c.simulated(func(f *fleet.Fleet) error {
		for number := s.Workers; number < c.nextNode; number++ {
			if err := c.addControlPlaneNode(ctx, f, nodeName(number)); err != nil {
				return err
			}
		}
		return c.setUnrouted(c.opts.Setup == outage.NoRoute)
	})
}

// simulated does what real nodes cannot.
func (c *Cluster) simulated(do func(*fleet.Fleet) error) error {
	f, ok := c.nodes.(*fleet.Fleet)
	if !ok {
		return fmt.Errorf("this needs simulated nodes: %w", errors.ErrUnsupported)
	}
	return do(f)
}

func (c *Cluster) addControlPlaneNode(ctx context.Context, f *fleet.Fleet, name string) error {
	err := f.Join(ctx, fleet.Node{Name: name, Labels: map[string]string{fleet.ControlPlaneLabel: ""}})
	if err != nil || c.scenario.ControlPlaneWorkloads {
		return err
	}
	return c.taint(ctx, fleet.ControlPlaneLabel, name)
}

func (c *Cluster) setUnrouted(unrouted bool) error {
	c.unrouted = unrouted
	return c.simulated(func(f *fleet.Fleet) error { return f.SetUnrouted(unrouted, f.Names()...) })
}

// join has each new node register once it has its certificate.
func (c *Cluster) join(ctx context.Context, count int) error {
	return c.simulated(func(f *fleet.Fleet) error {
		zones, unrouted := lab.NodeOptions{Zones: c.scenario.ZoneNames()}, c.unrouted
		for range count {
			node := fleet.Node{Name: nodeName(c.nextNode), Zone: zones.Zone(c.nextNode)}
			c.nextNode++
			err := c.certificates.request(ctx, c.tenant, node.Name, func(ctx context.Context) error {
				return errors.Join(f.Join(ctx, node), f.SetUnrouted(unrouted, node.Name))
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// expireCertificates has each kubelet refused until it has a new certificate.
func (c *Cluster) expireCertificates(ctx context.Context, names []string) error {
	if err := c.access.expire(names); err != nil {
		return err
	}
	for _, name := range names {
		if err := c.certificates.request(ctx, c.tenant, name, func(context.Context) error { return c.access.renew(name) }); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) taint(ctx context.Context, key string, names ...string) error {
	return c.updateNodes(ctx, names, func(node *corev1.Node) {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
	})
}

func (c *Cluster) updateNodes(ctx context.Context, names []string, change func(*corev1.Node)) error {
	client := c.tenant.Client.CoreV1().Nodes()
	for _, name := range names {
		err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
			node, err := client.Get(ctx, name, metav1.GetOptions{})
			if err == nil {
				change(node)
				_, err = client.Update(ctx, node, metav1.UpdateOptions{})
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// drain does what kubectl drain --ignore-daemonsets does.
func (c *Cluster) drain(ctx context.Context, names []string) error {
	if err := c.updateNodes(ctx, names, func(node *corev1.Node) { node.Spec.Unschedulable = true }); err != nil {
		return err
	}
	core := c.tenant.Client.CoreV1()
	return lab.Await(ctx, "the nodes to be drained", func(ctx context.Context) (left error) {
		for _, name := range names {
			pods, err := core.Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + name})
			if err != nil {
				return err
			}
			for _, pod := range pods.Items {
				if owner := metav1.GetControllerOf(&pod); owner != nil && owner.Kind == "DaemonSet" {
					continue
				}
				left = fmt.Errorf("pod %s is still on %s", pod.Name, name)
				err := core.Pods(pod.Namespace).EvictV1(ctx, &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: pod.Name, Namespace: pod.Namespace}})
				if err != nil && !apierrors.IsNotFound(err) {
					return err
				}
			}
		}
		return left
	})
}
