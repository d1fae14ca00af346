package lab

import (
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/holdfast-k8s/holdfast/internal/lab/pki"
)

// Credentials are all that a client needs to reach a cluster as someone.
type Credentials struct {
	// Cluster is the cluster's name.
	Cluster string
	// Addr is the host:port to dial.
	Addr string
	// ServerName is what the server's certificate must name. Empty means Addr's host.
	ServerName string
	// CA is the cluster's authority, in PEM.
	CA []byte
	// Client identifies a user. It is empty for a service account.
	Client pki.Pair
	// Token identifies a service account. It is empty for a user.
	Token string
}

func (c *Cluster) credentials() Credentials {
	return Credentials{Cluster: c.Name, Addr: c.Addr(), CA: c.authority.Cert}
}

// Via returns the same identity at another address, such as a relay's.
func (c Credentials) Via(addr string) Credentials {
	c.Addr = addr
	return c
}

// Config returns a new client configuration with no rate limit.
func (c Credentials) Config() *rest.Config {
	return &rest.Config{
		Host:            "https://" + c.Addr,
		BearerToken:     c.Token,
		TLSClientConfig: rest.TLSClientConfig{ServerName: c.ServerName, CAData: c.CA, CertData: c.Client.Cert, KeyData: c.Client.Key},
		QPS:             -1,
		WarningHandler:  rest.NoWarnings{},
	}
}

// Kubeconfig returns a kubeconfig that refers to no file.
func (c Credentials) Kubeconfig() []byte {
	name := c.Cluster
	config := clientcmdapi.NewConfig()
	config.Clusters[name] = &clientcmdapi.Cluster{Server: "https://" + c.Addr, TLSServerName: c.ServerName, CertificateAuthorityData: c.CA}
	config.AuthInfos[name] = &clientcmdapi.AuthInfo{
		ClientCertificateData: c.Client.Cert,
		ClientKeyData:         c.Client.Key,
		Token:                 c.Token,
	}
	config.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: name}
	config.CurrentContext = name
	data, err := clientcmd.Write(*config)
	utilruntime.Must(err) // Only extensions can fail to encode, and there are none.
	return data
}
