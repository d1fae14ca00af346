package enrol

import (
	"bytes"
	"cmp"
	"fmt"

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

// authority returns the certificates that the prober is to trust, or nil for the system's.
func (e *Enrolment) authority(rootCA []byte) []byte {
	switch admin := e.Admin; {
	case len(admin.CAData) > 0 && !bytes.Equal(admin.CAData, rootCA):
		return bytes.Join([][]byte{admin.CAData, rootCA}, []byte("\n"))
	// Without an authority of its own, the admin's address has a publicly trusted certificate.
	case len(admin.CAData) == 0 && !admin.Insecure && e.server.Server == admin.Host:
		return nil
	default:
		return rootCA
	}
}

// checkAuthority refuses to pair an earlier enrolment's server with what may be another
// cluster's credentials, which would leave the prober blind.
func (e *Enrolment) checkAuthority(ca []byte) error {
	if e.kept == nil || len(e.authority(ca)) == 0 || bytes.Contains(e.kept.CertificateAuthorityData, bytes.TrimSpace(ca)) {
		return nil
	}
	return fmt.Errorf("%s is enrolled at %s with another certificate authority than this cluster's; check the tenant's kubeconfig, or pass --tenant-server if it is right", e.Tenant, e.kept.Server)
}

// secret leaves the other annotations alone, such as an operator's overrides.
func (e *Enrolment) secret(token string, rootCA []byte) (*corev1ac.SecretApplyConfiguration, error) {
	cluster := e.server
	cluster.CertificateAuthorityData = e.authority(rootCA)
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
		e.kept = kubeconfig.Clusters[entry]
		e.server = clientcmdapi.Cluster{Server: e.kept.Server, TLSServerName: e.kept.TLSServerName}
	default:
		e.note("Warning: the prober will use %s. If the kubelets use that address too, it is blind just when it is needed: pass --tenant-server.", e.Admin.Host)
	}
	e.server.TLSServerName = cmp.Or(e.ServerName, e.server.TLSServerName)
}
