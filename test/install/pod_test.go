package install

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

// As a kubelet does, it takes any certificate.
var podClient = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}

// A pod is a shipped binary, run as a template of the chart says.
type pod struct {
	*lab.Process
	ip        string
	container corev1.Container
}

// startPod changes only what a container would supply: where its config is, and
// that all addresses are one.
func (r rig) startPod(template corev1.PodTemplateSpec, ip string) *pod {
	r.Helper()
	spec, c := template.Spec, template.Spec.Containers[0]
	object := r.admit(spec, ip)

	moves := []string{"=0.0.0.0", "=" + ip, "-addr=:", "-addr=" + ip + ":"}
	fields := map[string]string{"metadata.name": object.Name, "spec.nodeName": object.Spec.NodeName}
	for _, variable := range c.Env {
		moves = append(moves, "$("+variable.Name+")", fields[variable.ValueFrom.FieldRef.FieldPath])
	}
	// The agent finds its token by a flag's default, so volumes under /var/run are really there.
	run := r.TempDir()
	for _, mount := range c.VolumeMounts {
		dir := filepath.Join(run, strings.TrimPrefix(mount.MountPath, "/var/run"))
		volume := spec.Volumes[slices.IndexFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })]
		writeFiles(r.T, dir, r.filesOf(volume, object))
		moves = append(moves, mount.MountPath, dir)
	}
	args := slices.Concat(c.Command[1:], c.Args)
	for i, arg := range args {
		args[i] = strings.NewReplacer(moves...).Replace(arg)
	}

	binary := map[string]func(testing.TB) string{
		"holdfast": labtest.Holdfast, "holdfast-controller-manager": labtest.HoldfastControllerManager, "holdfast-sentinel-agent": labtest.HoldfastSentinelAgent,
	}[c.Command[0]](r.T)
	process, err := r.Cluster.Lab().Start(c.Name, "unshare", slices.Concat(inCluster(r.T, run, r.account(spec.ServiceAccountName)), []string{binary}, args)...)
	r.Must(err)
	return &pod{process, ip, c}
}

// admit creates the Pod, in a namespace that enforces the restricted Pod Security
// Standard. Its node is none of the simulated ones, which would give it another address.
func (r rig) admit(spec corev1.PodSpec, ip string) *corev1.Pod {
	r.Helper()
	pods := r.Cluster.Client.CoreV1().Pods(namespace)
	spec.NodeName = "this-machine"
	object, err := pods.Create(r.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: spec.Containers[0].Name}, Spec: spec}, metav1.CreateOptions{})
	r.Must(err)
	object.Status.PodIP = ip
	r.Must(errOf(pods.UpdateStatus(r.Context(), object, metav1.UpdateOptions{})))
	return object
}

// filesOf returns what a kubelet would put into a ConfigMap's volume, or a token's.
func (r rig) filesOf(volume corev1.Volume, pod *corev1.Pod) map[string]string {
	r.Helper()
	core := r.Cluster.Client.CoreV1()
	if volume.EmptyDir != nil {
		return nil
	}
	if volume.ConfigMap != nil {
		config, err := core.ConfigMaps(namespace).Get(r.Context(), volume.ConfigMap.Name, metav1.GetOptions{})
		r.Must(err)
		return config.Data
	}
	source := volume.Projected.Sources[0].ServiceAccountToken
	token, err := core.ServiceAccounts(namespace).CreateToken(r.Context(), pod.Spec.ServiceAccountName, &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		Audiences: []string{source.Audience}, ExpirationSeconds: source.ExpirationSeconds,
		BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name},
	}}, metav1.CreateOptions{})
	r.Must(err)
	return map[string]string{source.Path: token.Status.Token}
}

func writeFiles(t *testing.T, dir string, files map[string]string) {
	labtest.Must(t, os.MkdirAll(dir, 0o700))
	for name, text := range files {
		labtest.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
}

// inCluster returns arguments for unshare, after which a command has no way to the
// cluster but the files and variables that a kubelet gives it. run becomes its /var/run.
func inCluster(t *testing.T, run string, account lab.Credentials) []string {
	writeFiles(t, filepath.Join(run, "secrets/kubernetes.io/serviceaccount"),
		map[string]string{"token": account.Token, "ca.crt": string(account.CA), "namespace": namespace})
	host, port, err := net.SplitHostPort(account.Addr)
	labtest.Must(t, err)
	return []string{
		"--mount", "sh", "-c", `mount --no-mtab --bind "$0" /var/run && exec "$@"`, run,
		"env", "-i", "HOME=" + run, "KUBERNETES_SERVICE_HOST=" + host, "KUBERNETES_SERVICE_PORT=" + port,
	}
}

// account returns a token of one of the chart's ServiceAccounts, once the
// authorizer's cache has both of its roles.
func (r rig) account(name string) lab.Credentials {
	r.Helper()
	_, err := r.Cluster.Client.CoreV1().ServiceAccounts(namespace).Get(r.Context(), name, metav1.GetOptions{})
	r.Must(err)
	credentials, err := r.Cluster.ServiceAccount(r.Context(), namespace, name)
	r.Must(err)
	wide, wideErr := r.Cluster.Client.RbacV1().ClusterRoles().Get(r.Context(), name, metav1.GetOptions{})
	local, localErr := r.Cluster.Client.RbacV1().Roles(namespace).Get(r.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(localErr) { // It needs nothing in its namespace.
		localErr = nil
	}
	r.Must(errors.Join(wideErr, localErr))

	reviews := kubernetes.NewForConfigOrDie(credentials.Config()).AuthorizationV1().SelfSubjectRulesReviews()
	r.Eventually("the permissions of "+name, func(ctx context.Context) error {
		review, err := reviews.Create(ctx, &authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: namespace}}, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		for _, rule := range slices.Concat(wide.Rules, local.Rules) {
			if !slices.ContainsFunc(review.Status.ResourceRules, func(r authorizationv1.ResourceRule) bool {
				return slices.Equal(r.Resources, rule.Resources) && slices.Equal(r.Verbs, rule.Verbs)
			}) {
				return fmt.Errorf("it lacks %v", rule)
			}
		}
		return nil
	})
	return credentials
}

// address returns that of the container's port of a name.
func (p *pod) address(port string) (string, error) {
	i := slices.IndexFunc(p.container.Ports, func(declared corev1.ContainerPort) bool { return declared.Name == port })
	if i < 0 {
		return "", fmt.Errorf("%s has no port %s", p.container.Name, port)
	}
	return fmt.Sprint(p.ip, ":", p.container.Ports[i].ContainerPort), nil
}

func (p *pod) get(ctx context.Context, scheme, port, path string) (string, error) {
	address, err := p.address(port)
	if err != nil {
		return "", err
	}
	return lab.Send(ctx, podClient, http.MethodGet, strings.ToLower(scheme)+"://"+address+path)
}

func (p *pod) accepts(ctx context.Context, port string) error {
	address, err := p.address(port)
	if err != nil {
		return err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	return conn.Close()
}

func (p *pod) passesProbes(ctx context.Context) error {
	if socket := p.container.ReadinessProbe.TCPSocket; socket != nil {
		return p.accepts(ctx, socket.Port.StrVal)
	}
	for _, probe := range []*corev1.Probe{p.container.LivenessProbe, p.container.ReadinessProbe} {
		if _, err := p.get(ctx, string(probe.HTTPGet.Scheme), probe.HTTPGet.Port.StrVal, probe.HTTPGet.Path); err != nil {
			return err
		}
	}
	return nil
}

// scrape reads the pod's metrics as a PodMonitor says.
func (p *pod) scrape(ctx context.Context, monitor podMonitor) (text string, err error) {
	for _, endpoint := range monitor.Spec.Endpoints {
		if text, err = p.get(ctx, cmp.Or(endpoint.Scheme, "http"), endpoint.Port, "/metrics"); err == nil {
			break
		}
	}
	return text, err
}

type podMonitor struct {
	Spec struct {
		Endpoints []struct {
			Port   string `json:"port"`
			Scheme string `json:"scheme"`
		} `json:"podMetricsEndpoints"`
	} `json:"spec"`
}
