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
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/pki"
)

// The steady nodes live as long as the rig.
const steadyNodes = 4

var steadyLabels = map[string]string{"pool": "steady"}

// A rig is a cluster in which tests start controller managers.
type rig struct {
	*labtest.Rig
	kubernetes.Interface
	leases coordinationclient.LeaseInterface

	// Only newSharedRig sets the rest.
	manager *manager

	// Neither is the cluster's own authority, so that a mix-up shows.
	signingCA, rootCA *pki.Authority
	auditLog          string
}

// TestControllers runs a test for each group of options, all against one process.
func TestControllers(t *testing.T) {
	t.Parallel()
	r := newSharedRig(t)
	for name, test := range map[string]func(*rig){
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
			test(r.forTest(t))
		})
	}
}

func newRig(t *testing.T, opts lab.ClusterOptions) *rig {
	r := labtest.Start(t, opts)
	return &rig{Rig: r, Interface: r.Cluster.Client, leases: r.Cluster.Client.CoordinationV1().Leases(metav1.NamespaceSystem)}
}

func (r *rig) forTest(sub *testing.T) *rig {
	shared := *r
	shared.Rig = r.InNamespace(sub)
	return &shared
}

// newSharedRig also has nodes and a controller manager.
func newSharedRig(t *testing.T) *rig {
	auditLog := filepath.Join(t.TempDir(), "audit.jsonl")
	r := newRig(t, lab.ClusterOptions{Scheduler: true, APIServerArgs: []string{
		"--audit-policy-file=" + labtest.WriteFile(t, auditPolicy), "--audit-log-path=" + auditLog,
	}})
	r.auditLog = auditLog
	var err error
	r.signingCA, err = pki.NewAuthority("signing")
	labtest.Must(t, err)
	r.rootCA, err = pki.NewAuthority("root")
	labtest.Must(t, err)

	// Before the controllers start, so that they discover it at once.
	labtest.Must(t, r.Cluster.Apply(t.Context(), podMetricsCRD))
	r.Fleet, err = fleet.Start(t.Context(), r.Cluster, fleet.Options{Count: steadyNodes, Labels: steadyLabels, LeaseDurationSeconds: 8})
	r.Nodes = r.Fleet
	labtest.Must(t, err)

	r.manager = r.start(holdfast, slices.Concat(visibleFlags, quietFlags(), []string{
		"--cluster-signing-cert-file=" + labtest.WriteFile(t, r.signingCA.Cert),
		"--cluster-signing-key-file=" + labtest.WriteFile(t, r.signingCA.Key),
		"--root-ca-file=" + labtest.WriteFile(t, r.rootCA.Cert),
	})...)
	// Until their first taint is lifted, nodes take no pods.
	for _, name := range r.Nodes.Names() {
		await(t, r.CoreV1().Nodes(), name, "an untainted node", func(n *corev1.Node) bool { return len(n.Spec.Taints) == 0 })
	}
	return r
}

// awaitPods returns the test's pods, once there are n and all of them run.
func (r *rig) awaitPods(n int) (pods []corev1.Pod) {
	r.Helper()
	r.Eventually(fmt.Sprint(n, " running pods"), func(ctx context.Context) error {
		list, err := r.CoreV1().Pods(r.Namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		pods = list.Items
		for _, pod := range pods {
			if pod.Status.Phase != corev1.PodRunning || pod.DeletionTimestamp != nil {
				return fmt.Errorf("%s is starting or stopping", pod.Name)
			}
		}
		return labtest.Expect(nil, len(pods) == n, "there are %v", len(pods))
	})
	return pods
}

// succeed ends a pod as its kubelet would if the container exited with 0.
func (r *rig) succeed(pod *corev1.Pod) {
	r.Helper()
	_, err := r.CoreV1().Pods(pod.Namespace).Patch(r.Context(), pod.Name, types.MergePatchType,
		[]byte(`{"status": {"phase": "Succeeded"}}`), metav1.PatchOptions{}, "status")
	r.Must(err)
}
