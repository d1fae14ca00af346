package doctor

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
)

func TestManager(t *testing.T) {
	now := time.Now()
	lease := func(name, holder string, age time.Duration) coordinationv1.Lease {
		return coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: name},
			Spec:       coordinationv1.LeaseSpec{HolderIdentity: &holder, LeaseDurationSeconds: new(int32(15)), RenewTime: &metav1.MicroTime{Time: now.Add(-age)}},
		}
	}
	pod := func(image, flags string) corev1.Pod {
		return *kubetest.Parse[corev1.Pod](fmt.Sprintf(`{metadata: {namespace: kube-system, name: %s}, status: {conditions: [{type: Ready, status: "True"}]},
			spec: {containers: [{image: %[1]s, command: [kube-controller-manager, %s]}]}}`, image, flags))
	}
	type leases = []coordinationv1.Lease
	type pods = []corev1.Pod
	stockLeads, replaced := lease(stockManager, "a", 0), lease(stockManager, "a-holdfast", 0)
	beside, removed := leases{stockLeads, lease(chartManager, "b-holdfast", 0)}, leases{stockLeads, lease(chartManager, "b-holdfast", time.Hour)}
	own, stock := pod("holdfast", ""), pod("stock", `"--controllers=*,bootstrapsigner"`)
	yielding := pod("stock", `"--controllers=*,-nodelifecycle,-taint-eviction-controller", --v=2`)
	unpatched := *own.DeepCopy()
	unpatched.Annotations, unpatched.Labels = map[string]string{corev1.MirrorPodAnnotationKey: ""}, map[string]string{"tier": "control-plane"}

	for name, c := range map[string]struct {
		leases
		pods
		want Severity // empty if it is not to be checked
		text string
	}{
		"only the stock one":         {leases{stockLeads}, pods{stock}, "", ""},
		"the chart has been removed": {removed, pods{stock}, "", ""},
		"in the stock one's place":   {leases{replaced}, pods{own}, OK, "a-holdfast leads"},
		"hosted, without pods":       {leases{replaced}, nil, OK, "a-holdfast leads"},
		"beside the stock one":       {beside, pods{own, yielding}, OK, "no stock node controller"},
		"without an election":        {nil, pods{pod("holdfast", "--leader-elect=false")}, OK, "without leader election"},
		"the stock one marks":        {beside, pods{own, stock}, Error, "still sets held nodes NotReady: stock"},
		"the stock one evicts":       {beside, pods{own, pod("stock", `--controllers, "*,-node-lifecycle-controller"`)}, Warning, "still evicts"},
		"the stock one is hidden":    {beside, pods{own}, Unknown, "not in a pod"},
		"a stock replica is left":    {leases{replaced}, pods{own, stock}, Warning, "if a stock replica takes over"},
		"a stock replica leads":      {leases{stockLeads}, pods{own, stock}, Error, "no node is held"},
		"the leader has died":        {leases{lease(stockManager, "a-holdfast", time.Hour)}, nil, Error, "no node is held"},
		"nothing marks nodes":        {removed, pods{yielding}, Error, "dead nodes may stay Ready"},
		"it only observes":           {leases{stockLeads}, pods{pod("x", "--hold-observe-only, --v=2")}, Warning, "has --hold-observe-only"},
		"the hold is off":            {leases{stockLeads}, pods{pod("x", "--hold=false")}, Warning, "has --hold=false"},
		"kubeadm lacks a patch":      {leases{replaced}, pods{unpatched}, Warning, "will not renew its certificate"},
	} {
		collected := &collector{tenants: map[findingKey][]string{}}
		m := &managerChecker{now: func() time.Time { return now }, out: collected.host(), elections: c.leases}
		if m.addPods(c.pods); m.expected() != (c.want != "") {
			t.Errorf("%s: it is expected: %t", name, m.expected())
		} else if m.expected() {
			m.checkElection()
			findings := collected.findings()
			if Worst(findings) != c.want || !slices.ContainsFunc(findings, func(f Finding) bool { return f.Severity == c.want && strings.Contains(f.Message, c.text) }) {
				t.Errorf("%s: got %+v, want %s with %q", name, findings, c.want, c.text)
			}
		}
	}
}

func TestNodeLeftovers(t *testing.T) {
	tainted := `{spec: {taints: [{key: ` + hold.HeldTaint + `}]}}`
	for _, c := range []struct {
		node  string
		holds bool
		want  Severity
	}{
		{tainted, true, OK},
		{tainted, false, Warning},
		{`{metadata: {annotations: {holdfast.dev/override: keep}}}`, true, Warning},
	} {
		if got := worstOf(func(out scope) { checkNodeLeftovers(out, []corev1.Node{*kubetest.Parse[corev1.Node](c.node)}, c.holds) }); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
