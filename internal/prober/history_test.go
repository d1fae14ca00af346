package prober

import (
	"fmt"
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/hold/incident"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
)

func TestHistory(t *testing.T) {
	for want, outage := range map[string]func(*rig){
		"kept 5, missed 0: holding Deployment/mcm Deployment/kcm recovering restoring healthy": func(r *rig) {
			r.expect(2 * time.Minute)
			if late := r.reported().LateNodes; late == nil || fmt.Sprint(late.Names) != "[0 1 2 3 4]" {
				r.Errorf("the late nodes are reported as %+v", late)
			}
			r.silence(0)
			r.expect(2*time.Minute, "kcm=2", "mcm=2")
		},
		"kept 0, missed 5: holding Deployment/mcm Deployment/kcm  gave_way": func(r *rig) {
			r.mark(5)
			r.expect(2*time.Minute, "kcm=2")
		},
	} {
		withRig(t, func(r *rig) {
			r.hold()
			outage(r)
			var got string
			for _, i := range kubetest.Must(incident.Decode(r.prober.history.Text(time.Now()))).Incidents {
				got += fmt.Sprintf("kept %d, missed %d:", i.Kept, i.Missed)
				for _, s := range i.Timeline {
					got += " " + s.Name
				}
			}
			if got != want {
				r.Errorf("got %q, want %q", got, want)
			}
		})
	}
}
