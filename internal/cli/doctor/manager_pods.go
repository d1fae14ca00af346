package doctor

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const (
	// replacedImageAnnotation is set by the kubeadm patch that keeps upgrades renewing certificates.
	replacedImageAnnotation = "holdfast.dev/replaced-image"

	lifecycleController = "node-lifecycle-controller"
	evictionController  = "taint-eviction-controller"
)

// A managerPod is a pod that runs a controller manager, holdfast's or the stock one.
type managerPod struct {
	*corev1.Pod
	container
}

func managerPods(pods []corev1.Pod) (managers []managerPod) {
	for i := range pods {
		pod := &pods[i]
		for _, c := range containersIn(pod.Spec) {
			ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
			if !ended && c.runs(stockManager, chartManager) {
				managers = append(managers, managerPod{pod, c})
			}
		}
	}
	return managers
}

// isHoldfast cannot go by the program's name alone, which under kubeadm stays the stock one's.
func (p managerPod) isHoldfast() bool {
	return p.runs(chartManager) || strings.Contains(p.image, "holdfast") || p.Annotations[replacedImageAnnotation] != "" ||
		slices.ContainsFunc(p.words, func(word string) bool { return strings.HasPrefix(word, "--hold") })
}

func (p managerPod) ready() bool {
	return p.DeletionTimestamp == nil && slices.ContainsFunc(p.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// whyNotHolding returns the flag that keeps it from holding nodes, if it has one.
func (p managerPod) whyNotHolding() string {
	switch {
	case !p.switchedOn("hold", true):
		return "--hold=false"
	case p.switchedOn("hold-observe-only", false):
		return "--hold-observe-only"
	case !p.enables(lifecycleController):
		return "--controllers without " + lifecycleController
	default:
		return ""
	}
}

// switchedOn reads a boolean flag.
func (c container) switchedOn(name string, fallback bool) bool {
	text, given := c.flag(name)
	on, err := strconv.ParseBool(text)
	return given && (on || err != nil) || !given && fallback // Without a value, text is the next word.
}

// enables reports whether --controllers leaves on a controller that is on by default.
func (c container) enables(controller string) bool {
	var listed []string
	inList := false
	for _, word := range c.words {
		if rest, ok := strings.CutPrefix(word, "--controllers"); ok {
			inList, word = true, strings.TrimPrefix(rest, "=")
		} else if strings.HasPrefix(word, "--") {
			inList = false
		}
		if inList {
			listed = append(listed, word)
		}
	}
	alias := strings.ReplaceAll(strings.TrimSuffix(controller, "-controller"), "-", "")
	for _, word := range listed {
		if name, off := strings.CutPrefix(word, "-"); name == controller || name == alias {
			return !off
		}
	}
	return listed == nil || slices.Contains(listed, "*")
}
