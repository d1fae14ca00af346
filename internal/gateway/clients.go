package gateway

import (
	"errors"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	networkingv1 "github.com/holdfast-k8s/holdfast/api/networking/v1"
	"github.com/holdfast-k8s/holdfast/api/networking/v1alpha1"
	"github.com/holdfast-k8s/holdfast/internal/kube/throttle"
)

// clients has one for each API group that the gateway reads. Generated clientsets
// would fill their schemes at the start of every holdfast command.
type clients struct {
	core, discovery, gateway, lbPolicy, gkePolicy rest.Interface
	// pods has a rate limit of its own, since a meltdown makes it busy.
	pods rest.Interface
}

func newClients(config *rest.Config) (clients, error) {
	scheme := runtime.NewScheme()
	install := runtime.NewSchemeBuilder(corev1.AddToScheme, discoveryv1.AddToScheme, gatewayv1.Install, v1alpha1.AddToScheme, networkingv1.AddToScheme)
	if err := install.AddToScheme(scheme); err != nil {
		return clients{}, err
	}
	config = rest.CopyConfig(config)
	config.DisableCompression = true // Each watch would keep a decompressor.
	connection, err := rest.HTTPClientFor(config)
	if err != nil {
		return clients{}, err
	}

	group := func(version schema.GroupVersion, path, contentType string) rest.Interface {
		config := throttle.Apart(config)
		config.GroupVersion, config.APIPath, config.ContentType = &version, path, contentType
		config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
		client, clientErr := rest.RESTClientForConfigAndClient(config, connection)
		err = errors.Join(err, clientErr)
		return client
	}
	c := clients{
		core:      group(corev1.SchemeGroupVersion, "/api", runtime.ContentTypeProtobuf),
		discovery: group(discoveryv1.SchemeGroupVersion, "/apis", runtime.ContentTypeProtobuf),
		gateway:   group(schema.GroupVersion(gatewayv1.GroupVersion), "/apis", runtime.ContentTypeJSON),
		lbPolicy:  group(v1alpha1.GroupVersion, "/apis", runtime.ContentTypeJSON),
		gkePolicy: group(networkingv1.GroupVersion, "/apis", runtime.ContentTypeJSON),
		pods:      group(corev1.SchemeGroupVersion, "/api", runtime.ContentTypeProtobuf),
	}
	return c, err
}
