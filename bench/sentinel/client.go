package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/realnodes"
	"github.com/holdfast-k8s/holdfast/internal/lab/web"
)

const (
	requestInterval = 20 * time.Millisecond
	requestTimeout  = time.Second
	// calm has 100 requests. If one endpoint of six is dead, all miss it once in 80 million times.
	calm = 2 * time.Second
)

var errNoFailure = errors.New("no request failed, so the client does not see the power cut")

// A client calls the Service through the kube-proxy of the control-plane node, with a new
// connection for each request and no retry.
type client struct {
	mu sync.Mutex
	// When the last request that failed was sent, and the last that succeeded.
	failed, succeeded time.Time
}

func startClient(ctx context.Context, cluster *realnodes.Kubeadm) (*client, error) {
	core := cluster.Client.CoreV1()
	service, serviceErr := core.Services(metav1.NamespaceDefault).Patch(ctx, web.Name, types.MergePatchType, []byte(`{"spec": {"type": "NodePort"}}`), metav1.PatchOptions{})
	node, nodeErr := core.Nodes().Get(ctx, realnodes.ControlPlaneNode, metav1.GetOptions{})
	if err := errors.Join(serviceErr, nodeErr); err != nil {
		return nil, err
	}
	url := fmt.Sprintf("http://%s:%d/", node.Status.Addresses[0].Address, service.Spec.Ports[0].NodePort)
	httpClient := web.NewHTTPClient(cluster.Nodes)
	httpClient.Timeout = requestTimeout

	c := &client{failed: time.Now()}
	err := cluster.Lab().Go(func(ctx context.Context) {
		var requests sync.WaitGroup
		defer requests.Wait()
		for lab.Sleep(ctx, requestInterval) {
			requests.Go(func() { c.send(ctx, httpClient, url) })
		}
	})
	if err == nil {
		_, err = c.awaitCalm(ctx)
	}
	return c, err
}

func (c *client) send(ctx context.Context, httpClient *http.Client, url string) {
	sent := time.Now()
	_, err := lab.Send(ctx, httpClient, http.MethodGet, url)
	c.mu.Lock()
	defer c.mu.Unlock()
	last := &c.succeeded
	if err != nil {
		last = &c.failed
	}
	if sent.After(*last) {
		*last = sent
	}
}

// awaitCalm returns when the last request that failed was sent, once requests have stopped failing.
func (c *client) awaitCalm(ctx context.Context) (failed time.Time, err error) {
	err = lab.Await(ctx, "requests to stop failing", func(context.Context) error {
		c.mu.Lock()
		defer c.mu.Unlock()
		// The last second's may yet time out.
		if failed = c.failed; c.succeeded.Sub(failed) < calm+requestTimeout {
			return fmt.Errorf("one failed at %s", failed.Format(time.TimeOnly))
		}
		return nil
	})
	return failed, err
}
