package recommender

import (
	"context"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

// testStockChart runs holdfast with the arguments of the stock recommender's chart, and with its role alone.
func testStockChart(r *rig) {
	r.Must(r.Cluster.ApplyModuleFile(r.Context(), "k8s.io/autoscaler/vertical-pod-autoscaler", "deploy/vpa-rbac.yaml"))
	account, err := r.Cluster.ServiceAccount(r.Context(), "kube-system", "vpa-recommender")
	r.Must(err)
	r.use(300, gi)
	r.deploy("web", app)
	r.autoscale("web", "apps/v1", "Deployment", "web", "")
	r.pod("web")

	address := r.FreeAddr().String()
	process, err := r.Cluster.Lab().Start(r.ProcessName("recommender"), labtest.Holdfast(r),
		"--stderrthreshold=info", "--leader-elect=true", "--leader-elect-resource-namespace=kube-system", "--leader-elect-resource-name=vpa-recommender-lease",
		"--leader-elect-lease-duration=15s", "--leader-elect-renew-deadline=10s", "--leader-elect-retry-period=2s", "--v=4",
		// These are for the lab.
		"--kubeconfig="+labtest.WriteFile(r, account.Kubeconfig()), "--address="+address, "--vpa-object-namespace="+r.Namespace, "--recommender-interval=250ms")
	r.Must(err)
	r.Cleanup(process.Kill)

	r.Eventually("its probes to pass", func(ctx context.Context) error {
		_, err := lab.Get(ctx, "http://"+address+"/health-check")
		return err
	})
	r.awaitApp("web")
	r.Eventually("it to say what that role lacks", labtest.Logged(process, "Cannot read HorizontalPodAutoscalers"))
	r.awaitEvent("CheckpointNotSaved", "forbidden")
}
