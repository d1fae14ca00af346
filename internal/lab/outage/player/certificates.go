package player

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509/pkix"
	"errors"
	"sync"

	certificatesv1 "k8s.io/api/certificates/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/certificate/csr"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// certificates are those that kubelets have asked for. The controller manager approves and
// signs them, as in a kubelet's TLS bootstrap.
type certificates struct {
	// bootstrapper is nil until the first request.
	bootstrapper kubernetes.Interface

	mu      sync.Mutex
	waiting int
	failure error
}

// request returns once the request exists. signed is called later, in another goroutine.
func (c *certificates) request(ctx context.Context, cluster *lab.Cluster, node string, signed func(context.Context) error) error {
	if err := c.logIn(ctx, cluster); err != nil {
		return err
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	pem, err := cert.MakeCSR(key, &pkix.Name{CommonName: "system:node:" + node, Organization: []string{user.NodesGroup}}, nil, nil)
	if err != nil {
		return err
	}
	request, err := c.bootstrapper.CertificatesV1().CertificateSigningRequests().Create(ctx, &certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{GenerateName: node + "-"},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			Request:    pem,
			SignerName: certificatesv1.KubeAPIServerClientKubeletSignerName,
			Usages:     []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageClientAuth},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return err
	}

	c.note(+1, nil)
	return cluster.Lab().GoLogged(cluster.Name+"-certificates", func(ctx context.Context) {
		_, err := csr.WaitForCertificate(ctx, c.bootstrapper, request.Name, request.UID)
		if err == nil {
			err = signed(ctx)
		}
		c.note(-1, err)
	})
}

// logIn gets the permissions that kubeadm gives a bootstrap token.
func (c *certificates) logIn(ctx context.Context, cluster *lab.Cluster) error {
	if c.bootstrapper != nil {
		return nil
	}
	creds, err := cluster.User(ctx, "bootstrapper", lab.Grant{Rules: []rbacv1.PolicyRule{
		lab.Rule(certificatesv1.GroupName, "certificatesigningrequests", "create", "get", "list", "watch"),
		lab.Rule(certificatesv1.GroupName, "certificatesigningrequests/nodeclient", "create"),
	}})
	if err == nil {
		c.bootstrapper, err = kubernetes.NewForConfig(creds.Config())
	}
	return err
}

func (c *certificates) note(change int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiting += change
	c.failure = errors.Join(c.failure, err)
}

func (c *certificates) unsigned() (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.waiting, c.failure
}
