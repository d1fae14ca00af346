package enrol

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"
)

// tokenSecret is the Secret in accountManifests, in kube-system.
const tokenSecret = "holdfast-prober"

//go:embed account.yaml
var accountManifests string

// eachObject calls f with each of accountManifests, and the client for it, until that fails.
func (e *Enrolment) eachObject(f func(dynamic.ResourceInterface, *unstructured.Unstructured) error) error {
	for manifest := range strings.SplitSeq(accountManifests, "\n---\n") {
		var object unstructured.Unstructured
		if err := yaml.Unmarshal([]byte(manifest), &object); err != nil {
			return err
		}
		resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
		if err := f(e.tenantObjects.Resource(resource).Namespace(object.GetNamespace()), &object); err != nil {
			return fmt.Errorf("cannot apply the %s %s in the tenant: %w", object.GetKind(), object.GetName(), err)
		}
	}
	return nil
}

// checkAccount refuses to take over a chart's objects. A prober that is installed in the tenant's
// kube-system has the same names: it would lose its Role, and the token would have its permissions.
func (e *Enrolment) checkAccount(ctx context.Context) error {
	return e.eachObject(func(client dynamic.ResourceInterface, object *unstructured.Unstructured) error {
		switch present, err := client.Get(ctx, object.GetName(), metav1.GetOptions{}); {
		case apierrors.IsNotFound(err):
			return nil
		case err == nil && present.GetLabels()["app.kubernetes.io/managed-by"] == "Helm":
			return errors.New("it exists, and Helm manages it; check the tenant's kubeconfig, or move that release out of kube-system")
		default:
			return err
		}
	})
}

// applyAccount gives the prober its account in the tenant, or brings that up to date.
func (e *Enrolment) applyAccount(ctx context.Context) error {
	return e.eachObject(func(client dynamic.ResourceInterface, object *unstructured.Unstructured) error {
		_, err := client.Apply(ctx, object.GetName(), object, applyOptions)
		return err
	})
}

// awaitToken returns the account's token, and the tenant's root CA.
func (e *Enrolment) awaitToken(ctx context.Context) (token string, ca []byte, err error) {
	var last error
	err = wait.PollUntilContextTimeout(ctx, time.Second/4, e.Timeout, true, func(context.Context) (bool, error) {
		// A request that the poll's own timeout cut short would pass for the cause.
		secret, err := e.tenantCore.Secrets(metav1.NamespaceSystem).Get(ctx, tokenSecret, metav1.GetOptions{})
		if last = err; err == nil {
			token, ca = string(secret.Data[corev1.ServiceAccountTokenKey]), secret.Data[corev1.ServiceAccountRootCAKey]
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
