package sentinellab

import (
	"context"
	"fmt"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

const tokenLifetimeSeconds = 24 * 60 * 60

type tokenKey struct {
	pod      types.UID
	audience string
}

// token returns one that is bound to the pod. Like a projected one, it outlasts a restart of the
// container. An empty audience means the API server.
func (s *Sentinel) token(ctx context.Context, pod *corev1.Pod, audience string) (string, error) {
	key := tokenKey{pod.UID, audience}
	s.mu.Lock()
	token, ok := s.tokens[key]
	s.mu.Unlock()
	if ok {
		return token, nil
	}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		ExpirationSeconds: new(int64(tokenLifetimeSeconds)),
		BoundObjectRef:    &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID},
	}}
	if audience != "" {
		request.Spec.Audiences = []string{audience}
	}
	request, err := s.cluster.Client.CoreV1().ServiceAccounts(pod.Namespace).CreateToken(ctx, pod.Spec.ServiceAccountName, request, metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("request a token for pod %s: %w", pod.Name, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tokens[key] = request.Status.Token
	return request.Status.Token, nil
}

// inClusterConfig returns what [rest.InClusterConfig] would in the pod.
func (s *Sentinel) inClusterConfig(ctx context.Context, pod *corev1.Pod) (*rest.Config, error) {
	token, err := s.token(ctx, pod, "")
	return &rest.Config{
		Host: "https://" + s.cluster.Addr(), BearerToken: token, UserAgent: pod.Spec.ServiceAccountName,
		TLSClientConfig: rest.TLSClientConfig{CAData: s.cluster.Admin.CA},
	}, err
}
