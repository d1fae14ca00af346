// Package weeds gives a weeder something to do: pods that crash-loop, and Services
// that come and go. It writes their statuses itself, so it needs only an API
// server, and no controller or kubelet of the lab disturbs them.
package weeds

import (
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	discoveryv1ac "k8s.io/client-go/applyconfigurations/discovery/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// address is in a range for documentation. Nothing dials it.
const address = "192.0.2.1"

// A State is what a pod's containers are doing.
type State int

// The states of a pod.
const (
	Running State = iota
	CrashLooping
	InitCrashLooping
	PullingImage
	// BackingOff is a crash loop that the kubelet does not yet call CrashLoopBackOff.
	BackingOff
	// ExitedOnce is a container that the kubelet restarts at once.
	ExitedOnce
)

// A Workload is the pods and Services of a namespace, which must exist.
type Workload struct {
	Client    kubernetes.Interface
	Namespace string
}

// CreatePod creates a pod that has a controller, after applying changes to it. No
// scheduler binds it, so it is gone as soon as it is deleted.
func (w Workload) CreatePod(ctx context.Context, name string, labels map[string]string, state State, changes ...func(*corev1.Pod)) error {
	// The namespace stands in for the controller. A real one would replace the pod,
	// and the garbage collector would delete the pod of a made-up one.
	namespace, err := w.Client.CoreV1().Namespaces().Get(ctx, w.Namespace, metav1.GetOptions{})
	if err != nil {
		return err
	}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels, OwnerReferences: []metav1.OwnerReference{
			{APIVersion: "v1", Kind: "Namespace", Name: namespace.Name, UID: namespace.UID, Controller: new(true)},
		}},
		Spec: corev1.PodSpec{
			SchedulerName:  "none",
			InitContainers: []corev1.Container{{Name: "init", Image: "none"}},
			Containers:     []corev1.Container{{Name: "main", Image: "none"}},
		},
	}
	for _, change := range changes {
		change(pod)
	}
	if _, err := w.Client.CoreV1().Pods(w.Namespace).Create(ctx, pod, metav1.CreateOptions{}); err != nil {
		return err
	}
	return w.SetState(ctx, name, state)
}

// SetState writes a pod's status as a kubelet would.
func (w Workload) SetState(ctx context.Context, name string, state State) error {
	waiting := func(reason string) corev1.ContainerState {
		return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}
	}
	first := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "Completed"}}
	main := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	crashed := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "Error", ExitCode: 1}}
	var restarts int32
	switch state {
	case Running:
	case CrashLooping:
		main = waiting("CrashLoopBackOff")
	case InitCrashLooping:
		first, main = waiting("CrashLoopBackOff"), waiting("PodInitializing")
	case PullingImage:
		main = waiting("ImagePullBackOff")
	case BackingOff:
		main, restarts = crashed, 3
	case ExitedOnce:
		main = crashed
	}
	patch, err := json.Marshal(map[string]corev1.PodStatus{"status": {
		InitContainerStatuses: []corev1.ContainerStatus{{Name: "init", State: first}},
		ContainerStatuses:     []corev1.ContainerStatus{{Name: "main", State: main, RestartCount: restarts}},
	}})
	if err != nil {
		return err
	}
	_, err = w.Client.CoreV1().Pods(w.Namespace).Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	return err
}

// Pods returns the names of the pods that exist, sorted.
//
// The API server deletes a pod in two writes, and stops after the first if its client
// dies. The pod garbage collector of a real cluster finishes such a deletion. Here
// there may be none, so Pods does.
func (w Workload) Pods(ctx context.Context) ([]string, error) {
	list, err := w.Client.CoreV1().Pods(w.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var names []string
	for _, pod := range list.Items {
		if pod.DeletionTimestamp == nil {
			names = append(names, pod.Name)
			continue
		}
		err := w.Client.CoreV1().Pods(w.Namespace).Delete(ctx, pod.Name, *metav1.NewPreconditionDeleteOptions(string(pod.UID)))
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, err
		}
	}
	return names, nil
}

// SetReady gives a Service one endpoint, in an EndpointSlice and in its Endpoints.
func (w Workload) SetReady(ctx context.Context, service string, ready bool) error {
	subset, at := corev1ac.EndpointSubset(), corev1ac.EndpointAddress().WithIP(address)
	if ready {
		subset.WithAddresses(at)
	} else {
		subset.WithNotReadyAddresses(at)
	}
	endpoints := corev1ac.Endpoints(service, w.Namespace).WithLabels(map[string]string{discoveryv1.LabelSkipMirror: "true"}).WithSubsets(subset)
	if _, err := w.Client.CoreV1().Endpoints(w.Namespace).Apply(ctx, endpoints, lab.ApplyOptions); err != nil {
		return err
	}
	return w.SetSlice(ctx, service, service, ready)
}

// SetSlice writes one EndpointSlice of a Service, with an endpoint for each of ready.
func (w Workload) SetSlice(ctx context.Context, service, name string, ready ...bool) error {
	slice := discoveryv1ac.EndpointSlice(name, w.Namespace).
		WithLabels(map[string]string{discoveryv1.LabelServiceName: service}).WithAddressType(discoveryv1.AddressTypeIPv4)
	for _, r := range ready {
		slice.WithEndpoints(discoveryv1ac.Endpoint().WithAddresses(address).WithConditions(discoveryv1ac.EndpointConditions().WithReady(r)))
	}
	_, err := w.Client.DiscoveryV1().EndpointSlices(w.Namespace).Apply(ctx, slice, lab.ApplyOptions)
	return err
}
