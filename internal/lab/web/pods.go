package web

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// Pods returns the Service's pods that are not being deleted, by their node.
func Pods(ctx context.Context, cluster *lab.Cluster) (map[string]*corev1.Pod, error) {
	list, err := cluster.Client.CoreV1().Pods(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{LabelSelector: "app=" + Name})
	if err != nil {
		return nil, err
	}
	pods := map[string]*corev1.Pod{}
	for _, pod := range list.Items {
		if pod.DeletionTimestamp == nil {
			pods[pod.Spec.NodeName] = &pod
		}
	}
	return pods, nil
}

// FailReadiness makes the readiness probe of a real pod of Image fail, or pass again.
func FailReadiness(ctx context.Context, nodes lab.Nodes, pod *corev1.Pod, fail bool) error {
	if c := pod.Spec.Containers[0]; c.Image != Image || c.ReadinessProbe == nil || c.ReadinessProbe.HTTPGet == nil || c.ReadinessProbe.HTTPGet.Path != "/ready" {
		return fmt.Errorf("on real nodes this needs a pod of the image %s with a readiness probe of /ready, which %s is not", Image, pod.Name)
	}
	return setFault(ctx, nodes, pod, "/unready", fail)
}

// RefuseConnections makes a real pod of Image close its listener, or open it again.
func RefuseConnections(ctx context.Context, nodes lab.Nodes, pod *corev1.Pod, refuse bool) error {
	if pod.Spec.Containers[0].Image != Image {
		return fmt.Errorf("on real nodes this needs a pod of the image %s, which %s is not", Image, pod.Name)
	}
	return setFault(ctx, nodes, pod, "/refusing", refuse)
}

func setFault(ctx context.Context, nodes lab.Nodes, pod *corev1.Pod, path string, on bool) error {
	method := http.MethodDelete
	if on {
		method = http.MethodPut
	}
	_, err := tell(ctx, nodes, pod, method, path)
	return err
}

// tell sends a request to the program of a real pod of Image, on a port that it never closes.
func tell(ctx context.Context, nodes lab.Nodes, pod *corev1.Pod, method, path string) (string, error) {
	if pod.Status.PodIP == "" {
		return "", errors.New("pod " + pod.Name + " has no address yet")
	}
	// A client that stops waits for its own last request first.
	client := NewHTTPClient(nodes)
	client.Timeout = 2 * requestTimeout
	return lab.Send(ctx, client, method, "http://"+net.JoinHostPort(pod.Status.PodIP, "8081")+path)
}
