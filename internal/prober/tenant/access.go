package tenant

import (
	"errors"
	"fmt"
	"net/url"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Access is how to reach a tenant's API server. Equal values give equal clients.
type Access struct {
	Kubeconfig string
	// Server and ServerName replace the kubeconfig's, unless they are empty.
	Server, ServerName string
	// Missing says why there is no kubeconfig.
	Missing string
}

func (a Access) restConfig() (*rest.Config, error) {
	if a.Missing != "" {
		return nil, errors.New(a.Missing)
	}
	kubeconfig, err := clientcmd.Load([]byte(a.Kubeconfig))
	if err != nil {
		// The parser's message can quote the input, and so a credential.
		return nil, errors.New("the Secret does not hold a valid kubeconfig")
	}
	// This must come first: building the config already opens files.
	if err := checkSelfContained(kubeconfig); err != nil {
		return nil, fmt.Errorf("kubeconfig refused: %w", err)
	}

	current := kubeconfig.Contexts[kubeconfig.CurrentContext]
	if current == nil {
		return nil, fmt.Errorf("the kubeconfig's current-context %.64q names none of its contexts", kubeconfig.CurrentContext)
	}
	cluster := kubeconfig.Clusters[current.Cluster]
	if cluster == nil {
		return nil, fmt.Errorf("the kubeconfig has no cluster %.64q", current.Cluster)
	}
	if a.Server != "" {
		if u, err := url.Parse(a.Server); err != nil || u.Scheme != "https" || u.Host == "" {
			return nil, fmt.Errorf("annotation %s: %.100q is not a URL such as https://host:6443", ServerAnnotation, a.Server)
		}
		cluster.Server = a.Server
	}
	if a.ServerName != "" {
		cluster.TLSServerName = a.ServerName
	}
	return clientcmd.NewNonInteractiveClientConfig(*kubeconfig, "", &clientcmd.ConfigOverrides{}, nil).ClientConfig()
}

// checkSelfContained refuses whatever would run a program, or read a file such
// as the service account token, in this process's container.
func checkSelfContained(kubeconfig *clientcmdapi.Config) error {
	for name, user := range kubeconfig.AuthInfos {
		var field string
		switch {
		case user.Exec != nil:
			field = "an exec plugin"
		case user.AuthProvider != nil:
			field = "an auth-provider"
		case user.TokenFile != "":
			field = "a file path in tokenFile"
		case user.ClientCertificate != "":
			field = "a file path in client-certificate"
		case user.ClientKey != "":
			field = "a file path in client-key"
		default:
			continue
		}
		return fmt.Errorf("user %.64q has %s; give a token, or client-certificate-data and client-key-data", name, field)
	}
	for name, cluster := range kubeconfig.Clusters {
		if cluster.CertificateAuthority != "" {
			return fmt.Errorf("cluster %.64q has a file path in certificate-authority; give certificate-authority-data", name)
		}
	}
	return nil
}

// Check returns an error if no request with this access could succeed. It makes none.
func (a Access) Check() error {
	if _, err := NewClient(a); err != nil {
		return err
	}
	// Gardener creates the Secret before it has a token for it.
	config, err := a.restConfig()
	if err == nil && config.BearerToken == "" && len(config.CertData) == 0 && config.Username == "" {
		return errors.New("the kubeconfig has no token and no client certificate")
	}
	return err
}
