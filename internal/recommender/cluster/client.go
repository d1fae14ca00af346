// Package cluster is what the recommender knows of a cluster: its VPAs, workloads and
// pods, each trimmed to what sizing needs, and their usage.
package cluster

import (
	"context"
	"encoding/json"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"k8s.io/client-go/rest"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
)

const requestTimeout = 30 * time.Second

// A Client reaches every API group, under one rate limit.
type Client struct{ rest rest.Interface }

// NewClient returns a Client.
func NewClient(config *rest.Config) (*Client, error) {
	scheme := runtime.NewScheme()
	install := runtime.NewSchemeBuilder(corev1.AddToScheme, appsv1.AddToScheme, autoscalingv2.AddToScheme, batchv1.AddToScheme, vpav1.AddToScheme, metricsv1beta1.AddToScheme)
	if err := install.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.GroupVersion = new(schema.GroupVersion) // Errors would otherwise name meta.k8s.io.
	config.ContentType = runtime.ContentTypeJSON
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	client, err := rest.UnversionedRESTClientFor(config)
	return &Client{client}, err
}

// Request begins a request. An empty namespace means all.
func (c *Client) Request(verb string, resource schema.GroupVersionResource, namespace string) *rest.Request {
	prefix := "/apis/" + resource.Group
	if resource.Group == "" {
		prefix = "/api"
	}
	return c.rest.Verb(verb).AbsPath(prefix, resource.Version).NamespaceIfScoped(namespace, namespace != "").Resource(resource.Resource)
}

// Fetch makes a request, and decodes the JSON of the answer.
func Fetch[T any](ctx context.Context, request *rest.Request) (answer T, err error) {
	result := request.SetHeader("Accept", runtime.ContentTypeJSON).Timeout(requestTimeout).Do(ctx)
	if err := result.Error(); err != nil {
		return answer, err
	}
	body, _ := result.Raw() // Error has returned its error.
	err = json.Unmarshal(body, &answer)
	return answer, err
}

// Send is Fetch with a body, which is of the content type once it is JSON.
func Send[Answer, Body any](ctx context.Context, request *rest.Request, contentType string, body Body) (answer Answer, err error) {
	data, err := json.Marshal(body)
	if err != nil {
		return answer, err
	}
	return Fetch[Answer](ctx, request.SetHeader("Content-Type", contentType).Body(data))
}

// NewQueue returns a queue for one kind of the recommender's requests.
func NewQueue[K comparable](workers int, do func(context.Context, K) error) *worker.Queue[K] {
	return worker.New(worker.Options{Workers: workers, FirstRetry: 200 * time.Millisecond, LastRetry: 5 * time.Minute}, do)
}
