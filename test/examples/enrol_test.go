package examples

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/prober/tenant"
)

func enrolScript(r *rig) {
	kubectl := labtest.Program(r, "kubectl")
	const namespace, account = "clusters-a-b", "holdfast-prober"
	ctx, core, admin := r.Context(), r.Cluster.Client.CoreV1(), r.Cluster.KubeconfigPath()
	r.Must(r.Cluster.EnsureNamespace(ctx, namespace))
	bin := r.TempDir()
	r.Must(os.Symlink(kubectl, filepath.Join(bin, "kubectl")))
	script, home := r.example("tenant/enrol.sh"), r.TempDir()
	run := func() {
		cmd := exec.CommandContext(ctx, script, "a.b", namespace, "https://"+r.Cluster.Addr(), admin)
		cmd.Env = []string{"KUBECONFIG=" + admin, "HOME=" + home, "PATH=" + bin + ":" + os.Getenv("PATH")}
		if out, err := cmd.CombinedOutput(); err != nil {
			r.Errorf("%v: %s", err, out)
		}
	}

	var first sync.WaitGroup
	first.Go(run)
	r.Cleanup(first.Wait)
	r.Eventually("to do the token controller's work", func(ctx context.Context) error {
		secret, err := core.Secrets(metav1.NamespaceSystem).Get(ctx, account, metav1.GetOptions{})
		if err != nil {
			return err
		}
		token, err := core.ServiceAccounts(metav1.NamespaceSystem).CreateToken(
			ctx, secret.Annotations[corev1.ServiceAccountNameKey], &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		secret.Data = map[string][]byte{corev1.ServiceAccountTokenKey: []byte(token.Status.Token), corev1.ServiceAccountRootCAKey: r.Cluster.Admin.CA}
		_, err = core.Secrets(metav1.NamespaceSystem).Update(ctx, secret, metav1.UpdateOptions{})
		return err
	})
	first.Wait()
	run()

	secret, err := core.Secrets(namespace).Get(ctx, "holdfast-a.b", metav1.GetOptions{})
	r.Must(err)
	r.Cleanup(func() {
		r.Must(core.Secrets(namespace).Delete(context.Background(), secret.Name, metav1.DeleteOptions{}))
	})
	config, err := clientcmd.RESTConfigFromKubeConfig(secret.Data["kubeconfig"])
	r.Must(err)
	if _, err := kubernetes.NewForConfigOrDie(config).CoreV1().Secrets("").List(ctx, metav1.ListOptions{}); !apierrors.IsForbidden(err) {
		r.Errorf("listing the tenant's Secrets with the prober's account: %v", err)
	}
	client, err := tenant.NewClient(tenant.Access{Kubeconfig: string(secret.Data["kubeconfig"])})
	r.Must(err)
	defer client.Close()
	if pending, err := client.CertificatePending(ctx); pending || err != nil {
		r.Errorf("a certificate request is pending: %t, %v", pending, err)
	}
	r.Apply(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {namespace: kube-system, name: kube-controller-manager},
  spec: {renewTime: "2030-01-01T00:00:00.000000Z"}}`)
	if renewed, err := client.ControllerManagerRenewal(ctx); renewed.Year() != 2030 || err != nil {
		r.Errorf("the controller manager's Lease was renewed at %v: %v", renewed, err)
	}

	p := r.start("prober", "cluster-api/prober.yaml", r.account("cluster.x-k8s.io", "machinehealthchecks"))
	r.awaitLog(p, `"tenant":"a.b","namespace":"`+namespace+`","state":"healthy"`, 1)
}
