package enrol

import (
	"bytes"
	"cmp"

	corev1 "k8s.io/api/core/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/holdfast-k8s/holdfast/internal/prober/tenant"
)

const (
	kubeconfigKey = "kubeconfig"
	// entry names the one cluster, user and context of that kubeconfig.
	entry = "tenant"
)

func (e *Enrolment) secretName() string { return "holdfast-" + e.Tenant.Name }

// secret leaves the other annotations alone, such as an operator's overrides.
func (e *Enrolment) secret(token string, rootCA []byte) (*corev1ac.SecretApplyConfiguration, error) {
	cluster := e.server
	// Without an authority of its own, the admin's address has a publicly trusted certificate.
	if admin := e.Admin; cluster.Server != admin.Host || admin.Insecure || len(admin.CAData) > 0 {
		cluster.CertificateAuthorityData = rootCA
		if len(admin.CAData) > 0 && !bytes.Equal(admin.CAData, rootCA) {
			cluster.CertificateAuthorityData = bytes.Join([][]byte{admin.CAData, rootCA}, []byte("\n"))
		}
	}
	kubeconfig, err := clientcmd.Write(clientcmdapi.Config{
		CurrentContext: entry,
		Contexts:       map[string]*clientcmdapi.Context{entry: {Cluster: entry, AuthInfo: entry}},
		Clusters:       map[string]*clientcmdapi.Cluster{entry: &cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{entry: {Token: token}},
	})
	secret := corev1ac.Secret(e.secretName(), e.Tenant.Namespace).
		WithLabels(map[string]string{tenant.Label: e.Tenant.Name}).
		WithData(map[string][]byte{kubeconfigKey: kubeconfig})
	if e.Grace > 0 {
		secret.WithAnnotations(map[string]string{tenant.GraceAnnotation: e.Grace.String()})
	}
	return secret, err
}

// chooseServer keeps an earlier enrolment's address unless it is given another: the admin's
// own is often the kubelets' load balancer.
func (e *Enrolment) chooseServer(earlier *corev1.Secret) {
	e.server = clientcmdapi.Cluster{Server: e.Admin.Host, TLSServerName: e.Admin.ServerName}
	switch kubeconfig, err := clientcmd.Load(earlier.Data[kubeconfigKey]); {
	case e.Server != "":
		e.server = clientcmdapi.Cluster{Server: e.Server}
	case err == nil && kubeconfig.Clusters[entry] != nil:
		e.server = clientcmdapi.Cluster{Server: kubeconfig.Clusters[entry].Server, TLSServerName: kubeconfig.Clusters[entry].TLSServerName}
	default:
		e.note("Warning: the prober will use %s. If the kubelets use that address too, it is blind just when it is needed: pass --tenant-server.", e.Admin.Host)
	}
	e.server.TLSServerName = cmp.Or(e.ServerName, e.server.TLSServerName)
}
