package controllermanager

import (
	"crypto/sha256"
	"fmt"
	"go/ast"
	"go/parser"
	"go/printer"
	"go/token"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

// holdfast-controller-manager stands in for some of upstream's code, and relies
// on how some other behaves. No compiler notices when that changes. This does.
func TestUpstreamIsAsReviewed(t *testing.T) {
	const app, lifecycle = "cmd/kube-controller-manager/app/", "pkg/controller/nodelifecycle/node_lifecycle_controller.go"
	const eviction = "pkg/controller/tainteviction/taint_eviction.go"
	const deployment, statefulSet, daemon = "pkg/controller/deployment/", "pkg/controller/statefulset/", "pkg/controller/daemon/"
	const autoscaler, rollouts = "pkg/controller/podautoscaler/horizontal.go", "controllermanager/rollouts/"
	out := labtest.Run(t, "", "go", "list", "-f", "{{.Module.Dir}}", "k8s.io/kubernetes/cmd/kube-controller-manager/names")

	for _, reviewed := range []struct{ file, function, ours, digest string }{
		{"cmd/kube-controller-manager/controller-manager.go", "main", "controllermanager/command.go", "9bfd68822d6a"},
		{app + "controllermanager.go", "NewControllerManagerCommand", "controllermanager/command.go", "72325a1420a0"},
		{app + "controllermanager.go", "Run", "controllermanager/{run,serve,election}.go", "f7ac9e2ec10a"},
		{app + "controllermanager.go", "createClientBuilders", "controllermanager/run.go", "46561d208cad"},
		{app + "controllermanager.go", "BuildControllers", "controllermanager/run.go", "d6bc750aa994"},
		{app + "controllermanager.go", "CreateControllerContext", "controllermanager/context.go", "fd459eda7662"},
		{"pkg/controller/certificates/rootcacertpublisher/publisher.go", "syncNamespace", "controllermanager/trim/trim.go", "d139774a961b"},
		{"pkg/controller/bootstrap/bootstrapsigner.go", "getConfigMap", "controllermanager/trim/trim.go", "324ba72c5542"},
		{"pkg/controller/bootstrap/bootstrapsigner.go", "listSecrets", "controllermanager/trim/trim.go", "ab8dbda0227f"},
		{"pkg/controller/serviceaccount/tokens_controller.go", "NewTokensController", "controllermanager/trim/trim.go", "c6ca038a81cc"},
		{"pkg/controller/serviceaccount/legacy_serviceaccount_token_cleaner.go", "evaluateSATokens", "controllermanager/trim/trim.go", "53adf54c5f09"},
		{app + "core.go", "newResourceQuotaController", "controllermanager/trim/trim.go", "44916deeee18"},
		{app + "controllermanager.go", "leaderElectAndRun", "controllermanager/election.go", "b0b939348307"},
		{app + "service_accounts.go", "newServiceAccountTokenController", "controllermanager/tokens.go", "72c16ae61e6b"},
		{app + "core.go", "newNodeLifecycleController", "controllermanager/overlay/overlay.go", "96e19d705ea6"},
		{app + "options/options.go", "Config", "controllermanager/version.go", "cca48c7e2204"},
		{"cmd/kubeadm/app/phases/upgrade/staticpods.go", "upgradeComponent", "../deploy/examples/kubeadm", "e0c98dec9094"},
		{eviction, "New", "lifecycle/evictions.go", "489bb12b7b83"},
		{eviction, "handleNodeUpdate", "lifecycle/evictions.go", "40eb1923e8c8"},
		{lifecycle, "NewNodeLifecycleController", "controllermanager/overlay/overlay.go", "b46978fc99f9"},
		{lifecycle, "monitorNodeHealth", "nodehold/evaluator.go", "fdf57874cadc"},
		{lifecycle, "tryUpdateNodeHealth", "lifecycle/lifecycle.go and nodehold/evaluator.go", "193a336f84e6"},
		{deployment + "deployment_controller.go", "NewDeploymentController", rollouts + "deployment.go", "3d5fe0199470"},
		{deployment + "deployment_controller.go", "syncDeployment", rollouts + "deployment.go", "1f8d662d5040"},
		{deployment + "sync.go", "sync", rollouts + "deployment.go", "3c259be02808"},
		{deployment + "sync.go", "checkPausedConditions", rollouts + "deployment.go", "292a5dd6c5d1"},
		{deployment + "sync.go", "scale", rollouts + "deployment.go", "2186c0816e86"},
		{statefulSet + "stateful_set.go", "NewStatefulSetController", rollouts + "statefulset.go", "11babf820c80"},
		{statefulSet + "stateful_set.go", "sync", rollouts + "statefulset.go", "799046be12c2"},
		{statefulSet + "stateful_set_control.go", "updateStatefulSet", rollouts + "statefulset.go", "25ce6ff3a1e5"},
		{statefulSet + "stateful_set_utils.go", "newVersionedStatefulSetPod", rollouts + "statefulset.go", "537cf374a5ae"},
		{statefulSet + "stateful_set_utils.go", "getPatch", rollouts + "statefulset.go", "183c9f2db8f8"},
		{daemon + "daemon_controller.go", "NewDaemonSetsController", rollouts + "daemonset.go", "358a84079067"},
		{daemon + "daemon_controller.go", "syncDaemonSet", rollouts + "daemonset.go", "d5a5bbf1e623"},
		{daemon + "daemon_controller.go", "updateDaemonSet", rollouts + "daemonset.go", "023dee715c70"},
		{daemon + "daemon_controller.go", "podsShouldBeOnNode", rollouts + "daemonset.go", "943901c5fbaa"},
		{daemon + "daemon_controller.go", "updateDaemonSetStatus", rollouts + "daemonset.go", "2c8295edb0f5"},
		{daemon + "update.go", "getPatch", rollouts + "daemonset.go", "a43fc9e8458b"},
		{autoscaler, "NewHorizontalController", rollouts + "autoscaler.go", "321084640919"},
		{autoscaler, "reconcileKey", rollouts + "autoscaler.go", "490e7e6f5512"},
		{autoscaler, "reconcileAutoscaler", rollouts + "autoscaler.go", "51a8329fefa3"},
		{autoscaler, "convertDesiredReplicasWithBehaviorRate", rollouts + "autoscaler.go", "eeddba90bbc3"},
	} {
		if got := digestOf(t, filepath.Join(strings.TrimSpace(out), reviewed.file), reviewed.function); got != reviewed.digest {
			t.Errorf("%s in %s has changed. Read its diff, bring internal/%s into line, and then record the digest %s",
				reviewed.function, reviewed.file, reviewed.ours, got)
		}
	}
}

// digestOf covers a function and the imports of its file that are there for their
// side effects. Comments and spacing do not count.
func digestOf(t *testing.T, path, function string) string {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
	labtest.Must(t, err)
	i := slices.IndexFunc(file.Decls, func(d ast.Decl) bool {
		f, ok := d.(*ast.FuncDecl)
		return ok && f.Name.Name == function
	})
	if i < 0 {
		return "(it is gone)"
	}
	var code strings.Builder
	for _, spec := range file.Imports {
		if spec.Name != nil && spec.Name.Name == "_" {
			code.WriteString(spec.Path.Value)
		}
	}
	labtest.Must(t, printer.Fprint(&code, files, file.Decls[i]))
	return fmt.Sprintf("%.6x", sha256.Sum256([]byte(strings.Join(strings.Fields(code.String()), ""))))
}
