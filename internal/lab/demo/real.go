package demo

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/realnodes"
	"github.com/holdfast-k8s/holdfast/internal/lab/web"
)

const realWorkers = 4

// realSchedule is for Kubernetes' own grace of 50 s, which kubeadm leaves as it is.
var realSchedule = schedule{length: 75 * time.Second, limit: 345 * time.Second}

// Real is ControllerManager on two kubeadm clusters of real nodes, with a client that is a pod.
func Real(ctx context.Context, l *lab.Lab, out io.Writer) error {
	return showReal(ctx, l, out, realSchedule, func(ctx context.Context, o *outage) error {
		o.view.say(fmt.Sprintf("The %s one then gets holdfast's controller manager, by the kubeadm patch", protected))
		err := o.startSides(ctx, func(ctx context.Context, name string) (*side, error) {
			var manager lab.ControllerManagerOptions
			if name == protected {
				manager.Component = lab.HoldfastControllerManager
			}
			s, _, err := startRealSide(ctx, l, name, manager)
			return s, err
		})
		if err == nil {
			o.protection = newManagerHold(o.protected.cluster)
		}
		return err
	})
}

// showReal is show for a setUp that calls startRealSide. The build is not on the schedule.
func showReal(ctx context.Context, l *lab.Lab, out io.Writer, s schedule, setUp func(context.Context, *outage) error) error {
	fmt.Fprintln(out, "Building a release and the nodes' images. The first time takes several minutes.")
	if _, err := realnodes.BuildRelease(ctx, l); err != nil {
		return err
	}
	return show(ctx, out, s, func(ctx context.Context, o *outage) error {
		o.view.say(fmt.Sprintf("Starting two kubeadm clusters, each of a control-plane node and %d workers", realWorkers))
		o.view.say("In each, one worker runs the client pod and stays connected. The others run the Service's pods")
		return setUp(ctx, o)
	})
}

func startRealSide(ctx context.Context, l *lab.Lab, name string, manager lab.ControllerManagerOptions) (*side, *realnodes.Kubeadm, error) {
	cluster, err := realnodes.StartKubeadm(ctx, l, name, manager, lab.NodeOptions{Count: realWorkers})
	if err != nil {
		return nil, nil, err
	}
	s, err := newRealSide(ctx, cluster.Cluster, cluster.Nodes)
	return s, cluster, err
}

func newRealSide(ctx context.Context, cluster *lab.Cluster, nodes lab.Nodes) (s *side, err error) {
	s = &side{cluster: cluster, nodes: nodes, cut: nodes.Cut}
	if s.service, err = web.Deploy(ctx, cluster, nodes, realWorkers-1); err != nil {
		return nil, err
	}
	pods, err := web.Pods(ctx, cluster)
	if err != nil {
		return nil, err
	}
	names := nodes.Names()
	free := slices.IndexFunc(names, func(name string) bool { return pods[name] == nil })
	if s.client, err = web.StartClientPod(ctx, cluster, nodes, names[free]); err != nil {
		return nil, err
	}
	s.victims = slices.Delete(names, free, free+1)
	return s, nil
}
