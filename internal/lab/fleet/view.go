package fleet

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
)

const byNode = "node"

// A view stands for the watches that each real kubelet has on its node and its
// pods. It is shared, so a kubelet must mind the state of its own [watch].
type view struct {
	nodes, pods cache.SharedIndexInformer
}

func newView(client kubernetes.Interface, podsChanged func(node string)) (*view, error) {
	nodeOf := func(obj any) ([]string, error) { return []string{obj.(*corev1.Pod).Spec.NodeName}, nil }
	bound := func(opts *metav1.ListOptions) { opts.FieldSelector = "spec.nodeName!=" }
	v := &view{
		nodes: coreinformers.NewNodeInformer(client, 0, nil),
		pods:  coreinformers.NewFilteredPodInformer(client, metav1.NamespaceAll, 0, cache.Indexers{byNode: nodeOf}, bound),
	}
	// A deletion that the watch missed is not a pod. The periodic sync finds it.
	notify := func(obj any) {
		if pod, ok := obj.(*corev1.Pod); ok {
			podsChanged(pod.Spec.NodeName)
		}
	}
	_, err := v.pods.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    notify,
		UpdateFunc: func(_, obj any) { notify(obj) },
		DeleteFunc: notify,
	})
	return v, err
}

func (v *view) run(ctx context.Context) {
	var wg sync.WaitGroup
	wg.Go(func() { v.nodes.RunWithContext(ctx) })
	v.pods.RunWithContext(ctx)
	wg.Wait()
}

func (v *view) node(name string) (*corev1.Node, bool) {
	node, err := corelisters.NewNodeLister(v.nodes.GetIndexer()).Get(name)
	return node, err == nil
}

func (v *view) podsOn(node string) map[types.UID]*corev1.Pod {
	objs, _ := v.pods.GetIndexer().ByIndex(byNode, node) // It fails only for an unknown index.
	pods := make(map[types.UID]*corev1.Pod, len(objs))
	for _, obj := range objs {
		pod := obj.(*corev1.Pod)
		pods[pod.UID] = pod
	}
	return pods
}
