package examples

import (
	"context"
	"os/exec"
	"strings"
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

func enrolCommand(r *rig) {
	const namespace, account = "clusters-a-b", "holdfast-prober"
	ctx, core, admin := r.Context(), r.Cluster.Client.CoreV1(), r.Cluster.KubeconfigPath()
	binary, server := labtest.Holdfast(r), "https://"+r.Cluster.Addr()+"/"
	enrol := func(wantExit int, want string, args ...string) string {
		cmd := exec.CommandContext(ctx, binary, append([]string{"enrol", "--kubeconfig", admin, "--tenant-kubeconfig", admin}, args...)...)
		out, err := cmd.CombinedOutput()
		if cmd.ProcessState.ExitCode() != wantExit || !strings.Contains(string(out), want) {
			r.Errorf("%q: want exit code %d and %q; got %v: %s", args, wantExit, want, err, out)
		}
		return string(out)
	}

	enrol(1, `namespaces "clusters-a-b" not found`, namespace+"/a.b")
	r.Must(r.Cluster.EnsureNamespace(ctx, namespace))
	r.Apply(`{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: %s, name: kcm}, spec: {replicas: 0, selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a, args: [--node-monitor-grace-period=45s]}]}}}}`, namespace)
	r.Apply(`{apiVersion: v1, kind: Secret, metadata: {namespace: %s, name: holdfast-taken}}`, namespace)
	enrol(1, "does not enrol this tenant", namespace+"/taken")
	enrol(0, tenant.GraceAnnotation+": 45s", namespace+"/a.b", "--dry-run")
	if _, err := core.ServiceAccounts(metav1.NamespaceSystem).Get(ctx, account, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		r.Errorf("the account exists before it was asked for: %v", err)
	}
	enrol(1, "its controller manager must run", namespace+"/a.b", "--timeout=1s")

	var first sync.WaitGroup
	first.Go(func() { enrol(2, "no prober is acting", "a.b", "-n", namespace, "--tenant-server", server) })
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

	p := r.start("prober", "cluster-api/prober.yaml", r.Cluster.Admin, "--leader-election-namespace", namespace)
	r.awaitLog(p, `"tenant":"a.b","namespace":"`+namespace+`","state":"healthy"`, 1)
	r.Eventually("its report", func(ctx context.Context) error {
		_, err := r.Cluster.Client.CoordinationV1().Leases(namespace).Get(ctx, "dwd-prober-leader-election", metav1.GetOptions{})
		return err
	})
	enrol(2, "the prober reads its nodes and their leases", namespace+"/a.b") // It has no MachineHealthCheck.

	secret, err := core.Secrets(namespace).Get(ctx, "holdfast-a.b", metav1.GetOptions{})
	r.Must(err)
	r.Cleanup(func() {
		r.Must(core.Secrets(namespace).Delete(context.Background(), secret.Name, metav1.DeleteOptions{}))
	})
	config, err := clientcmd.RESTConfigFromKubeConfig(secret.Data["kubeconfig"])
	r.Must(err)
	if grace := secret.Annotations[tenant.GraceAnnotation]; config.Host != server || grace != "45s" {
		r.Errorf("after a second run the server is %s, and the grace %q", config.Host, grace)
	}
	if out := enrol(0, "token: TOKEN", namespace+"/a.b", "--dry-run"); strings.Contains(out, config.BearerToken) {
		r.Error("a dry run prints the token")
	}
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
}
