// Package compat fits the controller manager to older clusters and command lines.
// It links none of Kubernetes' controllers.
package compat

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

const noInsecurePort = "there is no insecure port; use --secure-port and --bind-address"

// removed has the flags that kube-controller-manager has had since 1.11 and no
// longer takes, each with what to do now.
var removed = map[string]string{
	"address":                                    noInsecurePort,
	"port":                                       noInsecurePort,
	"concurrent-service-syncs":                   "Services of type LoadBalancer are handled by a cloud controller manager or by `holdfast gateway`; pass the flag to that",
	"deleting-pods-burst":                        "use --node-eviction-rate and --secondary-node-eviction-rate",
	"deleting-pods-qps":                          "use --node-eviction-rate and --secondary-node-eviction-rate",
	"deployment-controller-sync-period":          "Deployments are synced when they change; --min-resync-period sets how often caches are replayed",
	"enable-taint-manager":                       "eviction by taint is on; to turn it off, use --controllers=*,-taint-eviction-controller",
	"experimental-cluster-signing-duration":      "use --cluster-signing-duration",
	"experimental-logging-sanitization":          "logs are not filtered any more; drop the flag",
	"horizontal-pod-autoscaler-downscale-delay":  "use --horizontal-pod-autoscaler-downscale-stabilization",
	"horizontal-pod-autoscaler-upscale-delay":    "use spec.behavior.scaleUp.stabilizationWindowSeconds of each HorizontalPodAutoscaler",
	"horizontal-pod-autoscaler-use-rest-clients": "the metrics APIs are always used; drop the flag",
	"pod-eviction-timeout":                       "use the pods' tolerationSeconds, or kube-apiserver's --default-not-ready-toleration-seconds and --default-unreachable-toleration-seconds",
	"register-retry-count":                       "kubelets register themselves; drop the flag",
	"volume-host-allow-local-loopback":           "no built-in volume plugin calls a storage service any more; drop the flag",
	"volume-host-cidr-denylist":                  "no built-in volume plugin calls a storage service any more; drop the flag",

	"add-dir-header":    klogFlag,
	"alsologtostderr":   klogFlag,
	"log-backtrace-at":  klogFlag,
	"log-dir":           klogFlag,
	"log-file":          klogFlag,
	"log-file-max-size": klogFlag,
	"logtostderr":       klogFlag,
	"one-output":        klogFlag,
	"skip-headers":      klogFlag,
	"skip-log-headers":  klogFlag,
	"stderrthreshold":   klogFlag,
}

const klogFlag = "logs go to standard error; use --logging-format and -v, and redirect the output"

// RefuseRemovedFlags returns an error for each flag in args that Kubernetes has
// removed, or nil if there is none.
func RefuseRemovedFlags(args []string) error {
	var errs []error
	for _, arg := range args {
		name, isFlag := strings.CutPrefix(arg, "--")
		name, _, _ = strings.Cut(name, "=")
		name = strings.ReplaceAll(name, "_", "-") // as Kubernetes reads flags
		if advice, ok := removed[name]; ok && isFlag {
			errs = append(errs, fmt.Errorf("--%s has been removed from Kubernetes: %s", name, advice))
		}
	}
	return errors.Join(errs...)
}

// cloudControllers have moved to the cloud controller manager. Kubernetes 1.34
// still knows their names, and hosts switch them off by name.
var cloudControllers = []string{
	"cloud-node-lifecycle-controller", "cloud-node-lifecycle",
	"node-route-controller", "route",
	"service-lb-controller", "service",
}

// Controllers returns the value of --controllers without the entries that switch
// off a controller which has moved. It refuses one that switches such a one on.
func Controllers(entries []string) ([]string, error) {
	var kept []string
	for _, entry := range entries {
		switch name, off := strings.CutPrefix(entry, "-"); {
		case !slices.Contains(cloudControllers, name):
			kept = append(kept, entry)
		case !off:
			return nil, fmt.Errorf("--controllers: %s has been removed from Kubernetes: run it in a cloud controller manager", name)
		}
	}
	return kept, nil
}
