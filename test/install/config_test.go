package install

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/holdfast-k8s/holdfast/internal/daemon/configfile"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/prober"
	"github.com/holdfast-k8s/holdfast/internal/weeder"
)

// agree checks that the chart and `holdfast validate` both take a config, or both
// refuse it. The chart's message must have want, which is empty for a good config.
func agree(t *testing.T, part, config, want string) {
	t.Helper()
	var problems configfile.Problems
	if part == "prober" {
		_, problems = prober.ParseConfig([]byte(config))
	} else {
		_, problems = weeder.ParseConfig([]byte(config))
	}
	if problems.Fatal() != (want != "") {
		t.Errorf("of %s, validate says %v", config, problems)
	}
	_, err := newHelm(t, "").try(t.Context(), "template", "holdfast", chartDir, enable(part),
		"--set=image.repository=a,image.tag=b,prober.tenantNamespaces={blue}", "--set-file="+part+".config="+labtest.WriteFile(t, config))
	if (err != nil) != (want != "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("of %s, the chart says %v, want %q", config, err, want)
	}
}

func TestChartTakesTheExamples(t *testing.T) {
	t.Parallel()
	for _, part := range []string{"prober", "weeder"} {
		paths, err := filepath.Glob(checkout + "/deploy/examples/*/" + part + ".yaml")
		labtest.Must(t, err)
		if len(paths) == 0 {
			t.Fatalf("there is no example for the %s", part)
		}
		for _, path := range paths {
			agree(t, part, labtest.ReadFile(t, path), "")
		}
	}
}

func TestChartChecksTheProbersConfig(t *testing.T) {
	t.Parallel()
	const (
		ref   = "ref: {apiVersion: apps/v1, kind: Deployment, name: kcm}, "
		steps = "scaleUp: {}, scaleDown: {}, "
		pause = ref + steps + "pause: {field: spec.paused, value: true}, "
	)
	top := func(keys string) string {
		return "{dependentResourceInfos: [{" + ref + steps + "}], " + keys + "}"
	}
	setting := func(keys string) string { return top("kubeConfigSecretName: a, " + keys) }
	dependent := func(keys string) string { return "{kubeConfigSecretName: a, dependentResourceInfos: [{" + keys + "}]}" }

	for config, want := range map[string]string{
		// These get a warning at most.
		setting("probeIntervall: 5, initialDelay: 0, probeTimeout: -1.5s, probeInterval: null, partialHoldTimeout: never"): "",
		top("KubeConfigSecretName: a, nodeLeaseFailureFraction: 1, kcmNodeMonitorGraceDuration: 1m0.5s"):                   "",
		dependent(ref + "scaleUp: {level: -1}, scaleDown: {level: 2.0}, selector: '', outside: null"):                      "",

		top(""):                                            "",
		top("kubeConfigSecretName: A_b"):                   "kubeConfigSecretName must be the name of a Secret",
		setting("probeInterval: 10"):                       "probeInterval must be a positive duration",
		setting("kcmNodeMonitorGraceDuration: 0s"):         "kcmNodeMonitorGraceDuration must be a positive duration",
		setting("initialDelay: 1d"):                        "initialDelay must be a duration",
		setting("partialHoldTimeout: always"):              "partialHoldTimeout must be a positive duration such as 5m, or never",
		setting("nodeLeaseFailureFraction: 60"):            "nodeLeaseFailureFraction must be more than 0 and at most 1",
		setting("nodeLeaseFailureFraction: 0"):             "nodeLeaseFailureFraction must be more than 0",
		setting("backoffJitterFactor: '0.2'"):              "backoffJitterFactor must be a number",
		"{kubeConfigSecretName: a, probeInterval: [}":      "prober.config: error converting YAML",
		"{dependentResourceInfos: kcm}":                    "dependentResourceInfos must be a list",
		dependent(ref + "scaleUp: {}"):                     "dependentResourceInfos[0].scaleDown is required",
		dependent(ref + "scaleUp: {level: '1'}"):           "scaleUp.level must be a whole number",
		dependent(ref + "scaleUp: {level: 1.5}"):           "scaleUp.level must be a whole number",
		dependent(ref + steps + "optional: 'no'"):          "optional must be true or false",
		dependent(ref + steps + "restoreOnGiveWay: 1"):     "restoreOnGiveWay must be true or false",
		dependent(ref + steps + "liftPauseEvery: 5m"):      "needs pause",
		dependent(ref + steps + "pause: null"):             "pause must be a mapping",
		dependent(ref + steps + "field: spec.paused"):      "field is misplaced",
		dependent(ref + steps + "paused: {field: spec.a}"): "paused is an unknown key that looks like a pause",
		dependent(pause + "selector: a=b"):                 "cannot have both selector and ref.name",
		dependent(pause + "liftPauseEvery: 30s"):           "liftPauseEvery must be a duration of at least 1m",
		dependent(pause + "outside: {tenantNamespace: a}"): "is the same object for every tenant",

		dependent(pause + "outside: {namespace: $(TENANT)}"):                    "outside.tenantNamespace is required",
		dependent(ref + steps + "pause: {annotation: a, value: true}"):          "annotation with a value in quotes",
		dependent(ref + steps + "pause: {field: status.paused, value: 1}"):      "pause.field must be a path",
		dependent(steps + "ref: {apiVersion: apps/v1, kind: Deployment}"):       "needs at least one usable entry",
		dependent(steps + "ref: {apiVersion: a/b/c, kind: Pool, name: worker}"): "ref.apiVersion must be a group and version",
	} {
		agree(t, "prober", config, want)
	}
}

func TestChartChecksTheWeedersConfig(t *testing.T) {
	t.Parallel()
	selectors := func(list string) string {
		return "{servicesAndDependantSelectors: {etcd: {podSelectors: [" + list + "]}}}"
	}
	for config, want := range map[string]string{
		selectors("{}, null, {matchLabels: {a: 1}, matchExpressions: [{key: a/b, operator: Exists, values: []}]}"): "",

		"{watchDuration: 5}":                  "weeder.config.watchDuration must be a positive duration",
		"{servicesAndDependantSelectors: {}}": "at least one Service",
		selectors(""):                         "etcd.podSelectors must be a list of at least one selector",
		selectors("{matchLabel: {a: b}}"):     "podSelectors[0].matchLabel is an unknown key",
		selectors("{matchLabels: {a: b c}}"):  "matchLabels.a must be the value of a label",

		selectors("{matchExpressions: [{key: a, operator: in, values: [b]}]}"): "operator must be In,",
		selectors("{matchExpressions: [{key: a, operator: In}]}"):              "needs values with In",
	} {
		agree(t, "weeder", config, want)
	}
}
