package advice

import (
	"flag"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"pgregory.net/rapid"
)

func init() { _ = flag.Set("rapid.seed", "1") }

func drawFigures(t *rapid.T, r Rule) Figures {
	if rapid.IntRange(0, 4).Draw(t, "none") == 0 {
		return Figures{}
	}
	target := rapid.Int64Range(900, 1100).Draw(t, "target")
	return r.round(rapid.Int64Range(0, target).Draw(t, "lower"), target, rapid.Int64Range(target, 2000).Draw(t, "upper"))
}

func TestFigures(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		caps := rapid.SampledFrom([]int64{0, 0, 500, 990, 1010, 1500})
		r := Rule{Controlled: true, Min: caps.Draw(t, "min"), Max: caps.Draw(t, "max"), Step: rapid.SampledFrom([]int64{0, 1, 7}).Draw(t, "step")}
		published := Figures{}
		for range 20 {
			model, held := drawFigures(t, r), rapid.Bool().Draw(t, "held")
			f := r.decide(model, published, 0, held)
			switch {
			case f.Lower > f.Target || f.Target > f.Upper:
				t.Fatalf("out of order: %+v", f)
			case r.Max > 0 && f.Upper > r.Max, f.Target > 0 && f.Lower < min(r.Min, r.limit(MaxAmount)):
				t.Fatalf("outside the caps: %+v", f)
			case f.Uncapped < model.Target, model.Target > 0 && !held && f.Uncapped > model.Target*102/100:
				t.Fatalf("%+v strays from the model's %+v", f, model)
			case (held || model.Target == 0) && (f.Lower < published.Lower || f.Target < published.Target || f.Upper < published.Upper || f.Uncapped < published.Uncapped):
				t.Fatalf("%+v fell from %+v", f, published)
			case model.Lower > published.Uncapped && f.Lower < r.limit(model.Lower):
				t.Fatalf("%+v hides from the updater that %+v has become too little", f, published)
			case r.decide(model, f, 0, held) != f:
				t.Fatalf("%+v would be written again, as %+v", f, r.decide(model, f, 0, held))
			}
			published = f
		}
	})
}

func TestPolicy(t *testing.T) {
	settings := Settings{WholeCPUs: true, Bump: Bump{Ratio: 1.2, Least: 100}}
	settings.Max.CPU, settings.Max.Memory = 4000, 1<<30
	policies := []vpav1.ContainerResourcePolicy{
		{ContainerName: "app", OOMMinBumpUp: new(resource.MustParse("1Ki")), MaxAllowed: corev1.ResourceList{"memory": resource.MustParse("0.1Gi")}},
		{ContainerName: "*", OOMBumpUpRatio: new(resource.MustParse("1500m")), MinAllowed: corev1.ResourceList{"cpu": resource.MustParse("1e40")}, ControlledResources: &[]corev1.ResourceName{"cpu"}},
	}
	annotations := map[string]string{"vpa-post-processor.kubernetes.io/app_integerCPU": "true"}
	for container, want := range map[string]Policy{
		"app":   {CPU: Rule{true, 0, 4000, 1000}, Memory: Rule{true, 0, 107374182, 0}, Bump: Bump{1.2, 1024}, ScalesLimits: true},
		"other": {CPU: Rule{true, MaxAmount, 4000, 0}, Memory: Rule{false, 0, 1 << 30, 0}, Bump: Bump{1.5, 100}, ScalesLimits: true},
	} {
		if got := settings.Policy(container, policies, annotations); got != want {
			t.Errorf("%s: got %+v, want %+v", container, got, want)
		}
	}
}

// The updater gives each new pod the last raise, and a limit in proportion. It comes
// once a minute, by when a container that cannot start has been killed again.
func TestOOMLoopConverges(t *testing.T) {
	const need = 3 << 30
	bump := Bump{Ratio: 1.2, Least: 100 << 20}
	for _, test := range []struct{ ratio, killsOfAPod, mostPods int64 }{{1, 1, 15}, {1, 3, 15}, {2, 1, 10}, {2, 3, 3}, {10, 1, 2}, {10, 3, 1}} {
		request, pods := int64(200<<20), int64(0)
		for ; request*test.ratio < need; pods++ {
			var size int64
			for range test.killsOfAPod {
				size = SizeAtKill(request, request*test.ratio, 0, size)
			}
			request = bump.Needed(size)
		}
		if pods > test.mostPods || request > need*12/10 {
			t.Errorf("%+v: it ends at %d after %d pods", test, request, pods)
		}
	}
}

func TestSizeAtKill(t *testing.T) {
	for name, test := range map[string]struct{ request, limit, used, want int64 }{
		"seen near its limit":        {100, 400, 250, 400},
		"never seen near its limit":  {100, 400, 40, 100},
		"no limit, over its request": {100, 0, 250, 250},
		"only its pod has a limit":   {0, 400, 0, 400},
	} {
		if got := SizeAtKill(test.request, test.limit, test.used, 0); got != test.want {
			t.Errorf("%s: got %d, want %d", name, got, test.want)
		}
	}
}

func TestStatusIsStable(t *testing.T) {
	then := time.Unix(1e9, 0)
	foreign := Status{Conditions: []vpav1.VerticalPodAutoscalerCondition{{Type: "Audited"}, {Type: vpav1.NoPodsMatched, Status: corev1.ConditionTrue}}}
	containers := []Container{{Name: "app", CPU: Figures{1, 2, 3, 4}}}
	written := foreign.Next(containers, Circumstances{}, 7, then).API()
	if c := written.Conditions; len(c) != 2 || c[0].Type != "Audited" || c[1].Type != vpav1.RecommendationProvided {
		t.Fatalf("conditions: %+v", c)
	}

	// An older CRD drops the generation.
	for _, generation := range []*int64{written.ObservedGeneration, nil} {
		written.ObservedGeneration = generation
		read := Read(written)
		next := read.Next(containers, Circumstances{}, 7, then.Add(time.Hour))
		if next.Replaces(read) || !next.Conditions[1].LastTransitionTime.Time.Equal(then) {
			t.Errorf("%+v would be replaced by %+v", read, next)
		}
	}
}
