package history

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	utilrand "k8s.io/apimachinery/pkg/util/rand"
)

func owns(w Workload, pod string) bool {
	pattern, ok := w.PodPattern()
	return ok && regexp.MustCompile("^(?:"+pattern+")$").MatchString(pod)
}

func TestPodsOfAWorkload(t *testing.T) {
	pods := map[string]Workload{
		"web-7d9f8b6c5d-x2k4p":     {"Deployment", "web"},
		"web-api-7d9f8b6c5d-x2k4p": {"Deployment", "web-api"},
		"web-db-5c6f7b-x2k4p":      {"Deployment", "web-db"},
		"w.b-7d9f8b6c5d-x2k4p":     {"Deployment", "w.b"},
		"web-29456789-x2k4p":       {"CronJob", "web"},
		"web-0":                    {"StatefulSet", "web"},
		"web-1-12":                 {"StatefulSet", "web-1"},
		"web-24567":                {"DaemonSet", "web"},
		"web-db-x2k4p":             {"DaemonSet", "web-db"},
		"web-2-x2k4p":              {"DaemonSet", "web-2"},
		"web-admin":                {"Pod", "web-admin"},
	}
	for pod, want := range pods {
		if got := WorkloadOf(pod); got != want {
			t.Errorf("%s is of %v, want %v", pod, got, want)
		}
		for _, w := range pods {
			if got := owns(w, pod); got != (w == want && w.Kind != "Pod") {
				t.Errorf("%v owns %s: %t", w, pod, got)
			}
		}
	}
}

// Pods are named here as Kubernetes names them, for every length of name.
func TestLongNamesAreCut(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for length := 1; length <= 70; length++ {
		name := strings.Repeat("a", length)
		for range 10 {
			hash := utilrand.SafeEncodeString(fmt.Sprint(100_000 + random.Uint32()>>(1+random.IntN(14))))
			for kind, base := range map[string]string{"Deployment": name + "-" + hash + "-", "CronJob": name + "-29456789-", "DaemonSet": name + "-"} {
				w, pod := Workload{kind, name}, base[:min(len(base), 58)]+"x2k4p"
				want := length <= 52 || kind == "DaemonSet" && length <= 57
				if got := owns(w, pod); got != want {
					t.Fatalf("%v owns %s: %t", w, pod, got)
				}
				if got := WorkloadOf(pod); want && got != w {
					t.Fatalf("%s is of %v, want %v", pod, got, w)
				}
			}
		}
	}
}
