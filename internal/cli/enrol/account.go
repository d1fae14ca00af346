package enrol

import (
	"context"
	_ "embed"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/yaml"
)

// tokenSecret is the Secret in accountManifests, in kube-system.
const tokenSecret = "holdfast-prober"

//go:embed account.yaml
var accountManifests string

// applyAccount gives the prober its account in the tenant, or brings that up to date.
func (e *Enrolment) applyAccount(ctx context.Context) error {
	for manifest := range strings.SplitSeq(accountManifests, "\n---\n") {
		var object unstructured.Unstructured
		if err := yaml.Unmarshal([]byte(manifest), &object); err != nil {
			return err
		}
		resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
		if _, err := e.tenantObjects.Resource(resource).Namespace(object.GetNamespace()).Apply(ctx, object.GetName(), &object, applyOptions); err != nil {
			return fmt.Errorf("cannot apply the %s %s in the tenant: %w", object.GetKind(), object.GetName(), err)
		}
	}
	return nil
}

// awaitToken returns the account's token, and the tenant's root CA.
func (e *Enrolment) awaitToken(ctx context.Context) (token string, ca []byte, err error) {
	var last error
	err = wait.PollUntilContextTimeout(ctx, time.Second/4, e.Timeout, true, func(ctx context.Context) (bool, error) {
		secret, err := e.tenantCore.Secrets(metav1.NamespaceSystem).Get(ctx, tokenSecret, metav1.GetOptions{})
		if err == nil {
			token, ca = string(secret.Data[corev1.ServiceAccountTokenKey]), secret.Data[corev1.ServiceAccountRootCAKey]
		}
		if ctx.Err() == nil {
			last = err
		}
		return token != "", nil
	})
	switch {
	case err == nil || ctx.Err() != nil:
		return token, ca, err
	case last != nil:
		return "", nil, fmt.Errorf("cannot read the account's token in the tenant: %w", last)
	default:
		return "", nil, fmt.Errorf("the tenant's Secret kube-system/%s got no token in %v; its controller manager must run, with --service-account-private-key-file", tokenSecret, e.Timeout)
	}
}
