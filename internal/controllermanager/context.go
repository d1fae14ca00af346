package controllermanager

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
	"k8s.io/kubernetes/cmd/kube-controller-manager/app"
	"k8s.io/kubernetes/cmd/kube-controller-manager/names"
	"k8s.io/kubernetes/pkg/controller/garbagecollector"

	"github.com/holdfast-k8s/holdfast/internal/controllermanager/trim"
)

// newContext is upstream's, with trimmed caches. The garbage collector's graph keeps the
// factory that it is built with, so it is built here, and not by upstream.
func (m *manager) newContext(ctx context.Context) (*app.ControllerContext, error) {
	collector := m.ComponentConfig.GarbageCollectorController
	withoutGraph := *m.Config
	withoutGraph.ComponentConfig.GarbageCollectorController.EnableGarbageCollector = false
	shared, err := app.CreateControllerContext(ctx, withoutGraph.Complete(), m.root, m.clients)
	if err != nil {
		return nil, err
	}
	shared.ComponentConfig = m.ComponentConfig
	// Without the garbage collector, the process may have no permission to watch Secrets.
	if !collector.EnableGarbageCollector || !shared.IsControllerEnabled(app.NewControllerDescriptors()[names.GarbageCollectorController]) {
		return &shared, nil
	}

	config, err := m.root.Config("metadata-informers") // upstream's name
	if err != nil {
		return nil, err
	}
	client, err := metadata.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	if shared.InformerFactory, err = trim.SecretsAndConfigMaps(shared.InformerFactory, client); err != nil {
		return nil, err
	}
	shared.ObjectOrMetadataInformerFactory = trim.CustomResources(shared.ObjectOrMetadataInformerFactory, shared.InformerFactory)
	ignored := map[schema.GroupResource]struct{}{}
	for _, r := range collector.GCIgnoredResources {
		ignored[schema.GroupResource{Group: r.Group, Resource: r.Resource}] = struct{}{}
	}
	shared.GraphBuilder = garbagecollector.NewDependencyGraphBuilder(ctx, client, shared.RESTMapper, ignored, shared.ObjectOrMetadataInformerFactory, shared.InformersStarted)
	return &shared, nil
}
