package examples

import (
	"slices"
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/prober"
)

// TestProberConfigs checks what would take minutes to see in an outage.
func TestProberConfigs(t *testing.T) {
	// How long real nodes stayed Unknown after their leases had returned.
	const statusLag = 47 * time.Second
	for example, want := range map[string]struct {
		grace           time.Duration
		giveWay, lifted []string
	}{
		"cluster-api": {50 * time.Second, nil, nil},
		"gardener":    {40 * time.Second, []string{"kube-controller-manager"}, nil},
		"hypershift":  {50 * time.Second, []string{"kube-controller-manager"}, []string{"HostedCluster", "HostedControlPlane"}},
		"kubermatic":  {50 * time.Second, []string{"controller-manager"}, []string{"Cluster", "EtcdBackupConfig"}},
	} {
		cfg, problems, err := prober.LoadConfig("../../deploy/examples/" + example + "/prober.yaml")
		if err != nil || len(problems) > 0 {
			t.Fatalf("%s: %v, %v", example, problems, err)
		}
		var giveWay, lifted []string
		for _, d := range cfg.Dependents {
			if d.RestoreOnGiveWay {
				giveWay = append(giveWay, d.Name)
			}
			// Only pauses with the same interval are lifted together.
			if d.LiftEvery == 5*time.Minute {
				lifted = append(lifted, d.Kind.Kind)
			}
			if d.Kind.Kind == "MachineHealthCheck" && (d.Up.Delay < statusLag || d.LiftEvery != 0) {
				t.Errorf("%s: %s could be resumed while nodes are Unknown", example, d)
			}
		}
		if cfg.Grace != want.grace || !slices.Equal(giveWay, want.giveWay) || !slices.Equal(lifted, want.lifted) {
			t.Errorf("%s: the grace is %v, giving way restores %q, and %q are lifted; want %v", example, cfg.Grace, giveWay, lifted, want)
		}
	}
}
