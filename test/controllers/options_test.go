package controllers

import (
	"encoding/json"
	"fmt"
	"time"

	"k8s.io/kube-controller-manager/config/v1alpha1"
)

// The options whose effect a test can see. None has its default.
const (
	signingDuration   = 3 * time.Hour
	endpointsPerSlice = 2
	hpaTolerance      = 0.5
	clusterCIDR       = "10.96.0.0/15"
	serviceCIDR       = "10.96.0.0/16" // the lower half, where allocation would start
	nodeMaskSize      = 26
	grace             = 20 * time.Second
	terminatedPods    = 3
)

var visibleFlags = []string{
	fmt.Sprint("--cluster-signing-duration=", signingDuration),
	fmt.Sprint("--max-endpoints-per-slice=", endpointsPerSlice),
	fmt.Sprint("--horizontal-pod-autoscaler-tolerance=", hpaTolerance),
	"--allocate-node-cidrs",
	"--cluster-cidr=" + clusterCIDR,
	"--service-cluster-ip-range=" + serviceCIDR,
	fmt.Sprint("--node-cidr-mask-size=", nodeMaskSize),
	fmt.Sprint("--node-monitor-grace-period=", grace),
	fmt.Sprint("--terminated-pod-gc-threshold=", terminatedPods),
}

type config = v1alpha1.KubeControllerManagerConfiguration

// A quietOption changes only how fast or how often something happens, which a busy
// machine would blur. Its test is that it reaches the controllers' configuration.
type quietOption struct {
	flag, value string
	read        func(*config) string
}

func quiet[T comparable](flag string, value T, read func(*config) T) quietOption {
	return quietOption{flag, fmt.Sprint(value), func(c *config) string { return fmt.Sprint(read(c)) }}
}

// No value is its flag's default, and no two counts are the same.
var quietOptions = []quietOption{
	quiet("attach-detach-reconcile-sync-period", 7*time.Second, func(c *config) time.Duration {
		return c.AttachDetachController.ReconcilerSyncLoopPeriod.Duration
	}),
	quiet("concurrent-daemonset-syncs", 3, func(c *config) int32 { return c.DaemonSetController.ConcurrentDaemonSetSyncs }),
	quiet("concurrent-deployment-syncs", 4, func(c *config) int32 { return c.DeploymentController.ConcurrentDeploymentSyncs }),
	quiet("concurrent-endpoint-syncs", 6, func(c *config) int32 { return c.EndpointController.ConcurrentEndpointSyncs }),
	quiet("concurrent-gc-syncs", 7, func(c *config) int32 { return c.GarbageCollectorController.ConcurrentGCSyncs }),
	quiet("concurrent-job-syncs", 8, func(c *config) int32 { return c.JobController.ConcurrentJobSyncs }),
	quiet("concurrent-namespace-syncs", 9, func(c *config) int32 { return c.NamespaceController.ConcurrentNamespaceSyncs }),
	quiet("concurrent-replicaset-syncs", 10, func(c *config) int32 { return c.ReplicaSetController.ConcurrentRSSyncs }),
	quiet("concurrent-rc-syncs", 11, func(c *config) int32 { return c.ReplicationController.ConcurrentRCSyncs }),
	quiet("concurrent-resource-quota-syncs", 12, func(c *config) int32 { return c.ResourceQuotaController.ConcurrentResourceQuotaSyncs }),
	quiet("concurrent-serviceaccount-token-syncs", 13, func(c *config) int32 { return c.SAController.ConcurrentSATokenSyncs }),
	quiet("horizontal-pod-autoscaler-sync-period", time.Second, func(c *config) time.Duration {
		return c.HPAController.HorizontalPodAutoscalerSyncPeriod.Duration
	}),
	quiet("namespace-sync-period", time.Minute, func(c *config) time.Duration { return c.NamespaceController.NamespaceSyncPeriod.Duration }),
	quiet("node-eviction-rate", 0.5, func(c *config) float32 { return c.NodeLifecycleController.NodeEvictionRate }),
	quiet("node-monitor-period", 2*time.Second, func(c *config) time.Duration { return c.NodeLifecycleController.NodeMonitorPeriod.Duration }),
	quiet("pvclaimbinder-sync-period", 3*time.Second, func(c *config) time.Duration {
		return c.PersistentVolumeBinderController.PVClaimBinderSyncPeriod.Duration
	}),
	quiet("resource-quota-sync-period", 2*time.Minute, func(c *config) time.Duration {
		return c.ResourceQuotaController.ResourceQuotaSyncPeriod.Duration
	}),

	quiet("cluster-name", "shared", func(c *config) string { return c.KubeCloudShared.ClusterName }),
	quiet("kube-api-qps", 100, func(c *config) float32 { return c.Generic.ClientConnection.QPS }),
	quiet("kube-api-burst", 150, func(c *config) int32 { return c.Generic.ClientConnection.Burst }),
	quiet("min-resync-period", 6*time.Hour, func(c *config) time.Duration { return c.Generic.MinResyncPeriod.Duration }),
}

func quietFlags() (flags []string) {
	for _, o := range quietOptions {
		flags = append(flags, "--"+o.flag+"="+o.value)
	}
	return flags
}

func (r *rig) testConfigz() {
	page, err := r.manager.Admin.Get(r.Context(), "/configz")
	r.Must(err)
	var configz struct {
		Config config `json:"kubecontrollermanager.config.k8s.io"`
	}
	r.Must(json.Unmarshal([]byte(page), &configz))
	for _, o := range quietOptions {
		if got := o.read(&configz.Config); got != o.value {
			r.Errorf("--%s=%s arrived as %s", o.flag, o.value, got)
		}
	}
}
