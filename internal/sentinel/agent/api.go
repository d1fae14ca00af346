package agent

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"

	"github.com/holdfast-k8s/holdfast/internal/sentinel/wire"
)

// api makes the agent's three requests. A generated client would bring every API group
// into the memory of every node.
type api struct {
	client    *rest.RESTClient
	http      *http.Client
	namespace string
	address   string // host:port
	logErrors rate.Sometimes
}

func newAPI(cfg Config) (*api, error) {
	scheme := runtime.NewScheme()
	if err := corev1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config := rest.CopyConfig(cfg.Cluster)
	config.APIPath, config.GroupVersion = "/api", &corev1.SchemeGroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	// A request that times out then takes its connection with it.
	config.NextProtos, config.Dial = []string{"http/1.1"}, cfg.DialAPI
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, err
	}
	server := client.Get().URL()
	return &api{
		client: client, http: cmp.Or(client.Client, http.DefaultClient), namespace: cfg.Namespace,
		address:   net.JoinHostPort(server.Hostname(), cmp.Or(server.Port(), "443")),
		logErrors: rate.Sometimes{Interval: time.Minute},
	}, nil
}

// getParameter reads through to etcd, so it succeeds only while a writer could write.
func (c *api) getParameter(ctx context.Context) (*corev1.ServiceAccount, error) {
	account := &corev1.ServiceAccount{}
	return account, c.client.Get().Namespace(c.namespace).Resource("serviceaccounts").Name(wire.ParameterName).Do(ctx).Into(account)
}

// deleteParameter fails with a conflict if a writer has written it since it was read.
func (c *api) deleteParameter(ctx context.Context, read *corev1.ServiceAccount) error {
	unchanged := metav1.NewRVDeletionPrecondition(read.ResourceVersion)
	return c.client.Delete().Namespace(c.namespace).Resource("serviceaccounts").Name(read.Name).Body(unchanged).Do(ctx).Error()
}

func (c *api) getNode(ctx context.Context, name string) (*corev1.Node, error) {
	node := &corev1.Node{}
	return node, c.client.Get().Resource("nodes").Name(name).Do(ctx).Into(node)
}
