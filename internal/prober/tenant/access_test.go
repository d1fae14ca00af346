package tenant

import (
	"fmt"
	"strings"
	"testing"
)

func kubeconfig(cluster, user string) string {
	return fmt.Sprintf(`
apiVersion: v1
kind: Config
current-context: c
contexts: [{name: c, context: {cluster: k, user: u}}]
clusters: [{name: k, cluster: {%s}}]
users: [{name: u, user: {%s}}]
`, cluster, user)
}

func TestAccessIsRefused(t *testing.T) {
	const server = "server: 'https://127.0.0.1:1'"
	for name, tc := range map[string]struct {
		access Access
		want   string
	}{
		"exec":          {Access{Kubeconfig: kubeconfig(server, "exec: {apiVersion: client.authentication.k8s.io/v1, command: 'true'}")}, "exec plugin"},
		"auth provider": {Access{Kubeconfig: kubeconfig(server, "auth-provider: {name: oidc}")}, "auth-provider"},
		"token file":    {Access{Kubeconfig: kubeconfig(server, "tokenFile: token")}, "file path in tokenFile"},
		"certificate":   {Access{Kubeconfig: kubeconfig(server, "client-certificate: crt")}, "file path in client-certificate"},
		"key":           {Access{Kubeconfig: kubeconfig(server, "client-key: key")}, "file path in client-key"},
		"authority":     {Access{Kubeconfig: kubeconfig(server+", certificate-authority: ca", "token: t")}, "file path in certificate-authority"},
		"no context":    {Access{Kubeconfig: strings.Replace(kubeconfig(server, ""), "current-context: c", "", 1)}, "current-context"},
		"no cluster":    {Access{Kubeconfig: strings.Replace(kubeconfig(server, ""), "cluster: k,", "cluster: x,", 1)}, `no cluster "x"`},
		"bad address":   {Access{Kubeconfig: kubeconfig(server, ""), Server: "api:6443"}, ServerAnnotation},
		"plain address": {Access{Kubeconfig: kubeconfig(server, ""), Server: "http://127.0.0.1:1"}, ServerAnnotation},
		"not yaml":      {Access{Kubeconfig: "users: s3cret"}, "not hold a valid kubeconfig"},
		"missing":       {Access{Missing: "Secret s does not exist"}, "Secret s does not exist"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := NewClient(tc.access)
			if err == nil || !strings.Contains(err.Error(), tc.want) || strings.Contains(err.Error(), "s3cret") {
				t.Errorf("got %v, want an error with %q and nothing of the Secret", err, tc.want)
			}
		})
	}
}

func TestAccessReplacesServer(t *testing.T) {
	config, err := Access{
		Kubeconfig: kubeconfig("server: 'https://outside.example:443'", "token: t"),
		Server:     "https://inside.example:6443",
		ServerName: "kubernetes",
	}.restConfig()
	if err != nil {
		t.Fatal(err)
	}
	if config.Host != "https://inside.example:6443" || config.ServerName != "kubernetes" || config.BearerToken != "t" {
		t.Errorf("got %v", config)
	}
}
