package doctor

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
)

const graceFlag = "node-monitor-grace-period"

// compareGrace compares the grace that the prober assumes, which comes from setting,
// with the flag of the controller manager among the dependents.
func compareGrace(out scope, assumed time.Duration, setting string, descriptions []dependent.Description) {
	found := false
	for _, s := range descriptions {
		for _, o := range s.Objects {
			for _, c := range containersOf(o.Unstructured) {
				if !c.isControllerManager() {
					continue
				}
				found = true
				actual, source, err := graceOf(c)
				message := fmt.Sprintf("the prober assumes a grace of %v, but the controller manager has %v %s", assumed, actual, source)
				advice := fmt.Sprintf("Set %s to %v.", setting, actual)
				switch {
				case err != nil:
					out.add(Unknown, checkGrace, fmt.Sprintf("%s: %v", nameOf(o), err), "Compare it by hand with "+setting+".")
				case assumed > actual:
					out.add(Error, checkGrace, message+", so lowering can come too late", advice)
				case assumed < actual:
					out.add(Warning, checkGrace, message+", so lowering is more hurried than it need be", advice)
				default:
					out.pass(checkGrace, fmt.Sprintf("the prober and the controller manager agree on %v", actual))
				}
			}
		}
	}
	if !found {
		out.add(Unknown, checkGrace, "no dependent is seen to run kube-controller-manager",
			fmt.Sprintf("Add its workload to the dependents if it has one. Otherwise check by hand that its --%s is %v, and that it has a hold of its own.", graceFlag, assumed))
	}
}

// Grace returns the grace period of the controller manager that a pod runs, if it shows one.
func Grace(pod corev1.PodSpec) (time.Duration, bool) {
	for _, c := range containersIn(pod) {
		if grace, _, err := graceOf(c); c.isControllerManager() && err == nil && grace > 0 {
			return grace, true
		}
	}
	return 0, false
}

func (c container) isControllerManager() bool {
	_, flagged := c.flag(graceFlag)
	return flagged || c.runs("kube-controller-manager", "holdfast-controller-manager")
}

// graceOf also says where the grace comes from.
func graceOf(c container) (grace time.Duration, source string, err error) {
	if text, found := c.flag(graceFlag); found {
		if grace, err = time.ParseDuration(text); err != nil {
			return 0, "", fmt.Errorf("its --%s is %.60q, which is not a duration", graceFlag, text)
		}
		return grace, "by its flag", nil
	}
	// holdfast's own image has a version of its own, and upstream's current default.
	v, err := version.ParseGeneric(c.tag)
	if err == nil && v.Major() == 1 && v.LessThan(version.MajorMinor(1, 32)) && !strings.Contains(c.image, "holdfast") {
		return 40 * time.Second, "by default, before Kubernetes 1.32", nil
	}
	return 50 * time.Second, "by default", nil
}
