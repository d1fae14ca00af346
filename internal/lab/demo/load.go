package demo

import (
	"context"
	"net"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

const (
	loadClients     = 8
	requestInterval = 50 * time.Millisecond
	loadTimeout     = 10 * time.Second
)

// A load counts requests to an API server.
type load struct{ answered, failed atomic.Int64 }

// newLoadClient returns a client with a connection of its own: client-go shares
// one among all clients that have no dialer.
func newLoadClient(credentials lab.Credentials) (kubernetes.Interface, error) {
	config := credentials.Config()
	config.Dial, config.Timeout = new(net.Dialer).DialContext, loadTimeout
	return kubernetes.NewForConfig(config)
}

// send makes requests until ctx ends, without the retries that would hide a failure.
func (l *load) send(ctx context.Context, client kubernetes.Interface) {
	for lab.Sleep(ctx, requestInterval) {
		err := client.CoreV1().RESTClient().Get().Resource("namespaces").Name(metav1.NamespaceSystem).MaxRetries(0).Do(ctx).Error()
		if err == nil {
			l.answered.Add(1)
		} else if ctx.Err() == nil {
			l.failed.Add(1)
		}
	}
}
