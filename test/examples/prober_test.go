package examples

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/host"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

// The states of an object during a hold.
const (
	atZero    = `"replicas":0`
	untouched = ""
)

func TestHosts(t *testing.T) {
	t.Parallel()
	r := newRig(labtest.StartHost(t, host.StartLight))
	r.run("cluster-api", clusterAPI)
	r.run("kubermatic", kubermatic)
	r.run("hypershift", hyperShift)
	r.run("enrol", enrolCommand)
	r.run("gardener", gardener)
	r.run("gardener-weeder", gardenerWeeder)
	r.run("gardener-monitoring", gardenerMonitoring)
}

func clusterAPI(r *rig) {
	r.enrol("fleet", "blue", "value", "holdfast.dev/partial-hold-timeout", "1s")
	check := func(name, cluster, annotations string) string {
		r.Apply(`{apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineHealthCheck,
  metadata: {namespace: fleet, name: %s, labels: {cluster.x-k8s.io/cluster-name: %s}, annotations: {%s}}}`, name, cluster, annotations)
		return "/apis/cluster.x-k8s.io/v1beta2/namespaces/fleet/machinehealthchecks/" + name
	}
	const paused = `"cluster.x-k8s.io/paused":""`
	held := map[string]string{
		check("workers", "blue", ""):                             paused,
		check("gpus", "blue", "cluster.x-k8s.io/paused: upkeep"): paused,
		check("green", "green", ""):                              untouched,
	}
	r.outage("cluster-api", r.account("cluster.x-k8s.io", "machinehealthchecks"), held, func(p *lab.Process) {
		r.Must(r.Nodes.Heal(r.Nodes.Names()[0]))
		r.awaitLog(p, `"state":"gave_way"`, 1)
		// Longer than the delay on the way up.
		r.Throughout(3*time.Second, "the checks to stay paused", func(context.Context) error {
			if log := labtest.ReadFile(r, p.LogPath()); strings.Contains(log, "Resumed a dependent") {
				return fmt.Errorf("the log is %s", log)
			}
			return nil
		})
	})
}

func kubermatic(r *rig) {
	r.enrol("cluster-abc", "abc", "kubeconfig")
	r.enrol("cluster-other", "xyz", "kubeconfig") // another's name
	cluster := func(name string) string {
		r.Apply(`{apiVersion: kubermatic.k8c.io/v1, kind: Cluster, metadata: {name: %s}, spec: {}}`, name)
		return "/apis/kubermatic.k8c.io/v1/clusters/" + name
	}
	r.Apply(`{apiVersion: kubermatic.k8c.io/v1, kind: EtcdBackupConfig, metadata: {namespace: cluster-abc, name: default-backups, labels: {project-id: p}}}`)
	steps := r.outage("kubermatic", r.account("kubermatic.k8c.io", "clusters", "etcdbackupconfigs"), map[string]string{
		cluster("abc"): `"pause":true`,
		cluster("xyz"): untouched,
		r.deployment("cluster-abc", "controller-manager"): atZero,
		r.deployment("cluster-abc", "machine-controller"): atZero,
	})
	// The backup controller must find the Cluster resumed when it is woken.
	if slices.Contains(steps, "Cluster/xyz") || steps[len(steps)-1] != "EtcdBackupConfig/default-backups" {
		r.Errorf("the steps were %q", steps)
	}
}

func hyperShift(r *rig) {
	const namespace = "clusters-blue-eu" // of the HostedCluster blue.eu
	r.enrol(namespace, "blue.eu", "kubeconfig")
	r.Must(r.Cluster.EnsureNamespace(r.Context(), "clusters"))
	r.Apply(`{apiVersion: hypershift.openshift.io/v1beta1, kind: HostedCluster, metadata: {namespace: clusters, name: blue.eu}, spec: {}}
---
{apiVersion: hypershift.openshift.io/v1beta1, kind: HostedControlPlane, metadata: {namespace: clusters-blue-eu, name: blue.eu}, spec: {}}
---
{apiVersion: cluster.x-k8s.io/v1beta1, kind: MachineHealthCheck,
  metadata: {namespace: clusters-blue-eu, name: pool, labels: {cluster.x-k8s.io/cluster-name: infra-id}}}`)
	const api, paused = "/apis/hypershift.openshift.io/v1beta1/namespaces/", `"pausedUntil":"true"`
	creds := r.account("hypershift.openshift.io", "hostedclusters", "hostedcontrolplanes", "machinehealthchecks")
	steps := r.outage("hypershift", creds, map[string]string{
		api + "clusters/hostedclusters/blue.eu":            paused,
		api + namespace + "/hostedcontrolplanes/blue.eu":   paused,
		r.deployment(namespace, "kube-controller-manager"): atZero,
		r.deployment(namespace, "karpenter"):               atZero,
		r.deployment(namespace, "karpenter-operator"):      atZero,

		"/apis/cluster.x-k8s.io/v1beta1/namespaces/" + namespace + "/machinehealthchecks/pool": `"cluster.x-k8s.io/paused":""`,
	})
	const cluster, plane, manager = "HostedCluster/blue.eu", "HostedControlPlane/blue.eu", "Deployment/kube-controller-manager"
	const karpenter, operator = "Deployment/karpenter", "Deployment/karpenter-operator"
	for _, want := range [][]string{
		{cluster, plane, manager, manager, plane, cluster},
		{operator, karpenter, karpenter, operator},
	} {
		if got := slices.DeleteFunc(slices.Clone(steps), func(step string) bool { return !slices.Contains(want, step) }); !slices.Equal(got, want) {
			r.Errorf("the steps were %q, want %q among them", steps, want)
		}
	}
}

// enrol makes the cluster itself a tenant, until the example ends.
func (r *rig) enrol(namespace, tenant, key string, keysAndValues ...string) {
	r.Helper()
	r.enrolled++
	annotations := map[string]string{"holdfast.dev/kubeconfig-key": key}
	for pair := range slices.Chunk(keysAndValues, 2) {
		annotations[pair[0]] = pair[1]
	}
	r.Must(r.Cluster.EnsureNamespace(r.Context(), namespace))
	secrets := r.Cluster.Client.CoreV1().Secrets(namespace)
	_, err := secrets.Create(r.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Name: tenant, Labels: map[string]string{"holdfast.dev/tenant": tenant}, Annotations: annotations,
		},
		Data: map[string][]byte{key: r.ProbeCredentials().Kubeconfig()},
	}, metav1.CreateOptions{})
	r.Must(err)
	r.Cleanup(func() { r.Must(secrets.Delete(context.Background(), tenant, metav1.DeleteOptions{})) })
}

// deployment creates one, and returns its path.
func (r *rig) deployment(namespace, name string) string {
	_, err := r.Cluster.Client.AppsV1().Deployments(namespace).Create(r.Context(), host.Deployment(name), metav1.CreateOptions{})
	r.Must(err)
	return deploymentPath(namespace, name)
}

func deploymentPath(namespace, name string) string {
	return "/apis/apps/v1/namespaces/" + namespace + "/deployments/" + name
}

// account has the documented permissions, for Deployments and these resources of the group or
// of Cluster API.
func (r *rig) account(group string, resources ...string) lab.Credentials {
	dependent := []string{"get", "list", "watch", "patch"}
	creds, err := r.Cluster.User(r.Context(), group, lab.Grant{Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"list", "watch"}},
		{APIGroups: []string{""}, Resources: []string{"events"}, Verbs: []string{"create"}},
		{APIGroups: []string{"apps"}, Resources: []string{"deployments"}, Verbs: dependent},
		{APIGroups: []string{group, "cluster.x-k8s.io"}, Resources: resources, Verbs: dependent},
	}})
	r.Must(err)
	return creds
}

var stepLine = regexp.MustCompile(`"(?:Scaled|Paused|Resumed) a dependent".*"dependent":"([^"]+)"`)

// outage runs an example's prober through one. Each object must reach its state in
// held, and then be as it was. It returns the dependents as they were written to.
func (r *rig) outage(example string, creds lab.Credentials, held map[string]string, meanwhile ...func(*lab.Process)) (steps []string) {
	r.Helper()
	before, during := map[string]string{}, maps.Clone(held)
	for path, state := range held {
		if before[path] = r.state(path); state == untouched {
			during[path] = before[path]
		}
	}
	p := r.start("prober", example+"/prober.yaml", creds)
	const healthy = `"state":"healthy"`
	tenants := max(r.enrolled, 1)
	r.awaitLog(p, healthy, tenants)
	r.CutAll()
	r.await(held)
	r.await(during)
	for _, f := range meanwhile {
		f(p)
	}
	r.HealAll()
	r.await(before)
	r.awaitLog(p, healthy, 2*tenants)

	for _, match := range stepLine.FindAllStringSubmatch(labtest.ReadFile(r, p.LogPath()), -1) {
		steps = append(steps, match[1])
	}
	return steps
}
