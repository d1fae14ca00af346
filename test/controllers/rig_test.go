package controllers

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/pki"
)

// The steady nodes live as long as the rig.
const steadyNodes = 4

var steadyLabels = map[string]string{"pool": "steady"}

// A rig is the cluster that the controllers' tests share.
type rig struct {
	kubernetes.Interface
	cluster *lab.Cluster
	nodes   *fleet.Fleet
	manager *manager

	// Neither is the cluster's own authority, so that a mix-up shows.
	signingCA, rootCA *pki.Authority
	auditLog          string
}

// TestControllers runs a test for each group of options, all against one process.
func TestControllers(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for name, test := range map[string]func(*rig, *testing.T){
		"AttachDetach":           (*rig).testAttachDetach,
		"CSRSigning":             (*rig).testCSRSigning,
		"DaemonSet":              (*rig).testDaemonSet,
		"Deployment":             (*rig).testDeployment,
		"EndPoint":               (*rig).testEndpoints,
		"GarbageCollector":       (*rig).testGarbageCollector,
		"HPA":                    (*rig).testHPA,
		"Job":                    (*rig).testJob,
		"Namespace":              (*rig).testNamespace,
		"NodeIpam":               (*rig).testNodeIPAM,
		"NodeLifecycle":          (*rig).testNodeLifecycle,
		"PersistentVolumeBinder": (*rig).testVolumeBinder,
		"PodGC":                  (*rig).testPodGC,
		"ReplicaSet":             (*rig).testReplicaSet,
		"ReplicationController":  (*rig).testReplicationController,
		"ResourceQuota":          (*rig).testResourceQuota,
		"SAController":           (*rig).testServiceAccounts,

		"Authorization": (*rig).testAuthorization,
		"Configz":       (*rig).testConfigz,
		"Healthz":       (*rig).testHealthz,
		"Identities":    (*rig).testIdentities,
		"Lease":         (*rig).testLease,
		"Metrics":       (*rig).testMetrics,
		"Profiling":     (*rig).testProfiling,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(r, t)
		})
	}
}

func newRig(t *testing.T) *rig {
	l := labtest.New(t)
	r := &rig{auditLog: filepath.Join(l.Dir(), "audit.jsonl")}
	var err error
	r.signingCA, err = pki.NewAuthority("signing")
	labtest.Must(t, err)
	r.rootCA, err = pki.NewAuthority("root")
	labtest.Must(t, err)

	r.cluster, err = l.StartCluster(t.Context(), "shared", lab.ClusterOptions{Scheduler: true, APIServerArgs: []string{
		"--audit-policy-file=" + writeFile(t, l, "audit-policy.yaml", []byte(auditPolicy)),
		"--audit-log-path=" + r.auditLog,
	}})
	labtest.Must(t, err)
	r.Interface = r.cluster.Client
	// Before the controllers start, so that they discover it at once.
	labtest.Must(t, r.cluster.Apply(t.Context(), podMetricsCRD))
	r.nodes, err = fleet.Start(t.Context(), r.cluster, fleet.Options{Count: steadyNodes, Labels: steadyLabels, LeaseDurationSeconds: 8})
	labtest.Must(t, err)

	r.manager = holdfast.start(t, r.cluster, slices.Concat(visibleFlags, quietFlags(), []string{
		"--cluster-signing-cert-file=" + writeFile(t, l, "signing.crt", r.signingCA.Cert),
		"--cluster-signing-key-file=" + writeFile(t, l, "signing.key", r.signingCA.Key),
		"--root-ca-file=" + writeFile(t, l, "root.crt", r.rootCA.Cert),
	})...)
	// Until their first taint is lifted, nodes take no pods.
	for _, name := range r.nodes.Names() {
		await(t, r.CoreV1().Nodes(), name, "an untainted node", func(n *corev1.Node) bool { return len(n.Spec.Taints) == 0 })
	}
	return r
}

func writeFile(t *testing.T, l *lab.Lab, name string, data []byte) string {
	t.Helper()
	path, err := l.WriteFile(name, data)
	labtest.Must(t, err)
	return path
}

func newNamespace(t *testing.T, c kubernetes.Interface) string {
	t.Helper()
	return create(t, c.CoreV1().Namespaces(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}).Name
}

// awaitPods returns a namespace's pods, once there are n and all of them run.
func (r *rig) awaitPods(t *testing.T, namespace string, n int) (pods []corev1.Pod) {
	t.Helper()
	labtest.Eventually(t, fmt.Sprint(n, " running pods"), func(ctx context.Context) error {
		list, err := r.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		pods = list.Items
		for _, pod := range pods {
			if pod.Status.Phase != corev1.PodRunning || pod.DeletionTimestamp != nil {
				return fmt.Errorf("%s is starting or stopping", pod.Name)
			}
		}
		return expect(len(pods) == n, fmt.Sprint("there are ", len(pods)))
	})
	return pods
}

// succeed ends a pod as its kubelet would if the container exited with 0.
func (r *rig) succeed(t *testing.T, pod *corev1.Pod) {
	t.Helper()
	_, err := r.CoreV1().Pods(pod.Namespace).Patch(t.Context(), pod.Name, types.MergePatchType,
		[]byte(`{"status": {"phase": "Succeeded"}}`), metav1.PatchOptions{}, "status")
	labtest.Must(t, err)
}
