package web

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

const requestInterval = 50 * time.Millisecond

// Counts are those of the requests that have ended.
type Counts struct{ Sent, Failed int64 }

// A Client sends up to 20 requests a second to the Service, with no retry.
type Client interface {
	Counts(context.Context) (Counts, error)
	// Stop returns when the last request has ended.
	Stop(context.Context) error
}

// StartClient starts one in this process, which goes by the EndpointSlices.
func (s *Service) StartClient(l *lab.Lab) (Client, error) {
	c := &localClient{done: make(chan struct{})}
	return c, l.Go(func(ctx context.Context) {
		defer close(c.done)
		for lab.Sleep(ctx, requestInterval) && !c.stopped.Load() {
			if s.Get(ctx) != nil {
				c.failed.Add(1)
			}
			c.sent.Add(1)
		}
	})
}

type localClient struct {
	sent, failed atomic.Int64
	stopped      atomic.Bool
	done         chan struct{}
}

func (c *localClient) Counts(context.Context) (Counts, error) {
	return Counts{Sent: c.sent.Load(), Failed: c.failed.Load()}, nil
}

func (c *localClient) Stop(context.Context) error {
	c.stopped.Store(true)
	<-c.done
	return nil
}

// StartClientPod starts one as a pod on a real node, and returns when it has had an answer.
// For each request it asks cluster DNS for the Service's name, and goes through kube-proxy.
func StartClientPod(ctx context.Context, cluster *lab.Cluster, nodes lab.Nodes, node string) (Client, error) {
	pods := cluster.Client.CoreV1().Pods(metav1.NamespaceDefault)
	created, err := pods.Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "client-"},
		Spec: corev1.PodSpec{
			NodeName: node,
			// A restart would forget the failures.
			RestartPolicy: corev1.RestartPolicyNever,
			Containers: []corev1.Container{{
				Name: "client", Image: Image, ImagePullPolicy: corev1.PullNever,
				Args: []string{"call", "http://" + Name + ".default.svc.cluster.local./"},
			}},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	c := &clientPod{nodes: nodes}
	return c, lab.Await(ctx, "the client in "+cluster.Name, func(ctx context.Context) (err error) {
		if c.pod, err = pods.Get(ctx, created.Name, metav1.GetOptions{}); err == nil {
			_, err = c.Counts(ctx)
		}
		return err
	})
}

type clientPod struct {
	nodes lab.Nodes
	pod   *corev1.Pod
}

func (c *clientPod) Counts(ctx context.Context) (counts Counts, err error) {
	text, err := tell(ctx, c.nodes, c.pod, http.MethodGet, "/counts")
	if err == nil {
		_, err = fmt.Sscan(text, &counts.Sent, &counts.Failed)
	}
	return counts, err
}

func (c *clientPod) Stop(ctx context.Context) error {
	_, err := tell(ctx, c.nodes, c.pod, http.MethodPost, "/stop")
	return err
}
