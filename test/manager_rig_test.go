package e2e

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/web"
)

const managerLease = "kube-controller-manager"

// newClusterRig has a tenant and no host: its controller managers run beside it.
func newClusterRig(t *testing.T, apiServer string, nodes int) *rig {
	t.Parallel()
	r := &rig{T: t, lab: labtest.New(t)}
	cluster, err := r.lab.StartCluster(t.Context(), "cluster", lab.ClusterOptions{Scheduler: true, APIServerBinary: apiServer})
	r.must(err)
	r.join(cluster, fleet.Options{Count: nodes})
	return r
}

// manager is a controller manager that runs as kubeadm runs it.
type manager struct {
	*lab.Process
	client rest.Interface
}

func (r *rig) startManager(args ...string) *manager {
	r.Helper()
	return r.startManagerBinary(labtest.HoldfastControllerManager(r), args...)
}

// startManagerBinary starts the stock one if binary is empty.
func (r *rig) startManagerBinary(binary string, args ...string) *manager {
	r.Helper()
	addr, err := r.lab.FreeAddr()
	r.must(err)
	r.started++
	process, err := r.tenant.StartControllerManager(r.Context(), lab.ControllerManagerOptions{
		Binary: binary, Name: fmt.Sprint("manager-", r.started), Addr: addr, AsKubeadm: true, Grace: grace, MonitorPeriod: time.Second, Args: args,
	})
	r.must(err)
	return &manager{process, discovery.NewDiscoveryClientForConfigOrDie(r.tenant.Admin.Via(addr.String()).Config()).RESTClient()}
}

// reports checks for a whole line of /metrics.
func (m *manager) reports(line string) check {
	return func(ctx context.Context) error {
		text, err := m.client.Get().AbsPath("/metrics").DoRaw(ctx)
		if err == nil && !strings.Contains(string(text), "\n"+line+"\n") {
			return fmt.Errorf("no metric %s", line)
		}
		return err
	}
}

func logged(p *lab.Process, text string) check {
	return func(context.Context) error {
		log, err := os.ReadFile(p.LogPath())
		if err == nil && !strings.Contains(string(log), text) {
			return fmt.Errorf("%q is not in the log", text)
		}
		return err
	}
}

// serve gives each node a pod of a Service.
func (r *rig) serve() *web.Service {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), labtest.Patience)
	defer cancel()
	service, err := web.Deploy(ctx, r.tenant, r.nodes, len(r.nodes.Names()))
	r.must(err)
	return service
}

// untouched checks that no node is marked or tainted, and no pod marked or evicted.
func (r *rig) untouched(service *web.Service) check {
	return all(r.notReady(0), r.tainted(0), r.podsNotReady(0), endpoints(service, len(r.nodes.Names())))
}

func (r *rig) tainted(want int) check {
	return func(ctx context.Context) error {
		nodes, err := r.tenant.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
		got := 0
		for _, node := range nodes.Items {
			got += min(len(node.Spec.Taints), 1)
		}
		if err == nil && got != want {
			return fmt.Errorf("%d nodes are tainted, want %d", got, want)
		}
		return err
	}
}

func (r *rig) podsNotReady(want int) check {
	return func(ctx context.Context) error {
		pods, err := r.tenant.Client.CoreV1().Pods(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{})
		got := len(pods.Items)
		for _, pod := range pods.Items {
			for _, c := range pod.Status.Conditions {
				if c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue && pod.DeletionTimestamp == nil {
					got--
				}
			}
		}
		if err == nil && got != want {
			return fmt.Errorf("%d pods are not Ready, want %d", got, want)
		}
		return err
	}
}

// holdIs checks the state on the election Lease. Empty means no trace of a hold.
func (r *rig) holdIs(state string) check {
	return func(ctx context.Context) error {
		lease, err := r.tenant.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(ctx, managerLease, metav1.GetOptions{})
		if err == nil && (lease.Annotations["holdfast.dev/hold"] != state || state == "" && len(lease.Annotations) > 0) {
			return fmt.Errorf("the Lease has %v, want the state %q", lease.Annotations, state)
		}
		return err
	}
}

// release does what `kubectl annotate` does.
func (r *rig) release() {
	r.Helper()
	_, err := r.tenant.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Patch(r.Context(), managerLease,
		types.MergePatchType, []byte(`{"metadata":{"annotations":{"holdfast.dev/release":"true"}}}`), metav1.PatchOptions{})
	r.must(err)
}

func (r *rig) leaseEvent(reason, text string) check {
	return func(ctx context.Context) error {
		events, err := r.tenant.Client.CoreV1().Events(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{
			FieldSelector: "involvedObject.name=" + managerLease + ",reason=" + reason,
		})
		for _, e := range events.Items {
			if strings.Contains(e.Message, text) {
				return nil
			}
		}
		return errors.Join(err, fmt.Errorf("no %s Event with %q", reason, text))
	}
}

// requestCertificate asks for a kubelet's client certificate, as a cut-off one
// may have to before it can return. The controller manager approves and signs it.
func (r *rig) requestCertificate() (signed check) {
	r.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	r.must(err)
	request, err := certutil.MakeCSR(key, &pkix.Name{CommonName: "system:node:node-0", Organization: []string{"system:nodes"}}, nil, nil)
	r.must(err)
	client := r.tenant.Client.CertificatesV1().CertificateSigningRequests()
	csr, err := client.Create(r.Context(), &certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "kubelet-"},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			Request: request, SignerName: certificatesv1.KubeAPIServerClientKubeletSignerName,
			Usages: []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageClientAuth},
		},
	}, metav1.CreateOptions{})
	r.must(err)
	return func(ctx context.Context) error {
		csr, err := client.Get(ctx, csr.Name, metav1.GetOptions{})
		if err == nil {
			_, err = certutil.ParseCertsPEM(csr.Status.Certificate)
		}
		return err
	}
}
