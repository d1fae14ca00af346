package cli

import (
	"testing"

	"k8s.io/klog/v2"
)

func TestAPodKeepsItsKeysInMemory(t *testing.T) {
	t.Setenv("KUBERNETES_SERVICE_HOST", "192.0.2.1")
	for flag, want := range map[string]string{"": "/dev/shm/holdfast", "none": "", "/data": "/data"} {
		if got := stateDir(flag, klog.Background()); got != want {
			t.Errorf("--state-dir=%q: got %q, want %q", flag, got, want)
		}
	}
}
