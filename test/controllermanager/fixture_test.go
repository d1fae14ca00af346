package controllermanager

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509/pkix"
	"fmt"
	"slices"
	"testing"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	certutil "k8s.io/client-go/util/cert"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/web"
)

const managerLease = "kube-controller-manager"

// A rig is a tenant with no host: its controller managers run beside it.
type rig struct{ *labtest.Rig }

func newRig(t *testing.T, apiServer string, nodes int) *rig {
	t.Parallel()
	r := labtest.Start(t, lab.ClusterOptions{Scheduler: true, APIServerBinary: apiServer})
	r.StartNodes(r.Cluster, fleet.Options{Count: nodes})
	return &rig{r}
}

func (r *rig) startManager(args ...string) *labtest.Manager {
	r.Helper()
	return r.startManagerBinary(labtest.HoldfastControllerManager(r), args...)
}

// startManagerBinary starts the stock one if binary is empty.
func (r *rig) startManagerBinary(binary string, args ...string) *labtest.Manager {
	r.Helper()
	return r.StartManager(lab.ControllerManagerOptions{Binary: binary, Grace: labtest.Grace, MonitorPeriod: time.Second, Args: args})
}

// untouched checks that no node is NotReady or has one of Kubernetes' taints, and no pod NotReady or evicted.
func (r *rig) untouched(service *web.Service) labtest.Check {
	return labtest.All(r.NotReady(0), r.tainted(0), r.podsNotReady(0), labtest.Endpoints(service, len(r.Nodes.Names())))
}

func (r *rig) tainted(want int) labtest.Check {
	return r.nodesWith("a taint of Kubernetes'", want, func(node *corev1.Node) bool {
		return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key != hold.HeldTaint })
	})
}

// showsHold checks how many nodes have the hold's taint, and how many its condition.
func (r *rig) showsHold(taints, conditions int) labtest.Check {
	return labtest.All(r.nodesWith("the hold's taint", taints, func(node *corev1.Node) bool {
		return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == hold.HeldTaint })
	}), r.nodesWith("the hold's condition", conditions, func(node *corev1.Node) bool {
		return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == hold.HeldCondition })
	}))
}

func (r *rig) nodesWith(what string, want int, has func(*corev1.Node) bool) labtest.Check {
	return func(ctx context.Context) error {
		nodes, err := r.Tenant.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
		got := 0
		for _, node := range nodes.Items {
			if has(&node) {
				got++
			}
		}
		return labtest.Expect(err, got == want, "%d nodes have %s, want %d", got, what, want)
	}
}

func (r *rig) podsNotReady(want int) labtest.Check {
	return func(ctx context.Context) error {
		pods, err := r.Tenant.Client.CoreV1().Pods(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{})
		got := len(slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return lab.PodReady(&pod) }))
		return labtest.Expect(err, got == want, "%d pods are not Ready, want %d", got, want)
	}
}

// holdIs checks the state on the election Lease. Empty means no trace of a hold.
func (r *rig) holdIs(state string) labtest.Check {
	return func(ctx context.Context) error {
		lease, err := r.Tenant.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(ctx, managerLease, metav1.GetOptions{})
		delete(lease.Annotations, "holdfast.dev/incidents") // which outlasts a hold
		if err == nil && (lease.Annotations["holdfast.dev/hold"] != state || state == "" && len(lease.Annotations) > 0) {
			return fmt.Errorf("the Lease has %v, want the state %q", lease.Annotations, state)
		}
		return err
	}
}

func (r *rig) patchNode(name, patch string) {
	r.Helper()
	_, err := r.Tenant.Client.CoreV1().Nodes().Patch(r.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	r.Must(err)
}

func (r *rig) leaseEvent(reason, text string) labtest.Check {
	return r.HasEvent(metav1.NamespaceSystem, "involvedObject.name="+managerLease+",reason="+reason, text)
}

// requestCertificate asks for a kubelet's client certificate, as a cut-off one
// may have to before it can return. The controller manager approves and signs it.
func (r *rig) requestCertificate() (signed labtest.Check) {
	r.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	r.Must(err)
	request, err := certutil.MakeCSR(key, &pkix.Name{CommonName: "system:node:node-0", Organization: []string{"system:nodes"}}, nil, nil)
	r.Must(err)
	client := r.Tenant.Client.CertificatesV1().CertificateSigningRequests()
	csr, err := client.Create(r.Context(), &certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "kubelet-"},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			Request: request, SignerName: certificatesv1.KubeAPIServerClientKubeletSignerName,
			Usages: []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageClientAuth},
		},
	}, metav1.CreateOptions{})
	r.Must(err)
	return func(ctx context.Context) error {
		csr, err := client.Get(ctx, csr.Name, metav1.GetOptions{})
		if err == nil {
			_, err = certutil.ParseCertsPEM(csr.Status.Certificate)
		}
		return err
	}
}
