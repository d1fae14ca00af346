package lab_test

import (
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

func TestCluster(t *testing.T) {
	ctx, l := t.Context(), labtest.New(t)
	cluster, err := l.StartCluster(ctx, "test", lab.ClusterOptions{})
	labtest.Must(t, err)

	t.Run("reports the version of Kubernetes", func(t *testing.T) {
		info, err := cluster.Client.Discovery().ServerVersion()
		labtest.Must(t, err)
		v, err := version.ParseSemantic(info.GitVersion)
		labtest.Must(t, err)
		if v.Major() != 1 || version.Itoa(v.Minor()) != info.Minor {
			t.Errorf("version = %s with minor %s", v, info.Minor)
		}
	})

	t.Run("identities have their grants and no more", func(t *testing.T) {
		grant := lab.Grant{Namespace: "mine", Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"list"}},
		}}
		user, err := cluster.User(ctx, "alice", grant)
		labtest.Must(t, err)
		account, err := cluster.ServiceAccount(ctx, "robots", "bob", grant)
		labtest.Must(t, err)
		relay, err := l.Relay(cluster.Addr())
		labtest.Must(t, err)

		for _, creds := range []lab.Credentials{user, account} {
			config, err := clientcmd.RESTConfigFromKubeConfig(creds.Via(relay.Addr()).Kubeconfig())
			labtest.Must(t, err)
			core := kubernetes.NewForConfigOrDie(config).CoreV1()
			_, err = core.Pods("mine").List(ctx, metav1.ListOptions{})
			labtest.Must(t, err)
			if _, err := core.Pods("robots").List(ctx, metav1.ListOptions{}); !apierrors.IsForbidden(err) {
				t.Errorf("list in another namespace: %v, want Forbidden", err)
			}
		}
		if relay.Traffic().FromTarget == 0 {
			t.Error("nothing went through the relay")
		}
	})

	t.Run("state survives a restart of the API server", func(t *testing.T) {
		labtest.Must(t, cluster.Apply(ctx, []byte("---\napiVersion: v1\nkind: Namespace\nmetadata: {name: kept}\n")))
		cluster.StopAPIServer()
		if _, err := cluster.Client.Discovery().ServerVersion(); err == nil {
			t.Error("a stopped API server answered")
		}
		labtest.Must(t, cluster.StartAPIServer(ctx))
		_, err := cluster.Client.CoreV1().Namespaces().Get(ctx, "kept", metav1.GetOptions{})
		labtest.Must(t, err)
	})
}
