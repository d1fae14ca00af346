package install

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

const (
	alertsFile         = chartDir + "/files/alerts.yaml"
	managerAlertsFile  = chartDir + "/files/alerts-controller-manager.yaml"
	sentinelAlertsFile = chartDir + "/files/alerts-sentinel.yaml"
	dashboardFile      = chartDir + "/files/dashboard.json"
)

type rule struct {
	Alert       string            `json:"alert"`
	Expr        string            `json:"expr"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

type ruleGroup struct {
	Name  string `json:"name"`
	Rules []rule `json:"rules"`
}

type ruleFile struct {
	Groups []ruleGroup `json:"groups"`
}

func (f ruleFile) rules() (all []rule) {
	for _, group := range f.Groups {
		all = append(all, group.Rules...)
	}
	return all
}

func alerts(t *testing.T) (all []rule) {
	for _, path := range []string{alertsFile, managerAlertsFile, sentinelAlertsFile} {
		var file ruleFile
		labtest.Must(t, yaml.Unmarshal([]byte(labtest.ReadFile(t, path)), &file))
		all = append(all, file.rules()...)
	}
	return all
}

// panelQueries has a rule for each query of the dashboard.
func panelQueries(t *testing.T) (queries []rule) {
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ RefID, Expr string }
		}
	}
	labtest.Must(t, json.Unmarshal([]byte(labtest.ReadFile(t, dashboardFile)), &dashboard))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, rule{Alert: panel.Title + " " + target.RefID, Expr: strings.ReplaceAll(target.Expr, "$__rate_interval", "2m")})
		}
	}
	if len(queries) == 0 {
		t.Fatal("the dashboard has no query")
	}
	return queries
}

func promtool(t *testing.T, args ...string) {
	t.Helper()
	labtest.Run(t, "", labtest.Program(t, "promtool"), args...)
}

func TestAlerts(t *testing.T) {
	promtool(t, "check", "rules", alertsFile, managerAlertsFile, sentinelAlertsFile)
	promtool(t, "test", "rules", "testdata/alerts_test.yaml", "testdata/alerts_manager_test.yaml", "testdata/alerts_sentinel_test.yaml")
}

func TestEachAlertIsInTheRunbook(t *testing.T) {
	runbook := []byte(labtest.ReadFile(t, checkout+"/docs/runbook.md"))
	for _, alert := range alerts(t) {
		if !regexp.MustCompile(`(?m)^#+ ` + alert.Alert + `$`).Match(runbook) {
			t.Errorf("the runbook has no heading %s", alert.Alert)
		}
		if got, want := alert.Annotations["runbook"], "docs/runbook.md#"+strings.ToLower(alert.Alert); got != want {
			t.Errorf("%s links to %q, want %q", alert.Alert, got, want)
		}
	}
}

func TestDashboardQueriesParse(t *testing.T) {
	file, err := yaml.Marshal(ruleFile{[]ruleGroup{{"dashboard", panelQueries(t)}}})
	labtest.Must(t, err)
	promtool(t, "check", "rules", labtest.WriteFile(t, string(file)))
}

func TestChartOffersMonitoring(t *testing.T) {
	const all = "--set=monitoring.prometheusRule=true,monitoring.podMonitor=true,monitoring.dashboard=true,monitoring.labels.release=mine"
	offered := func(m manifest) []rule {
		return pick[struct {
			Spec ruleFile `json:"spec"`
		}](t, m, "PrometheusRule/holdfast").Spec.rules()
	}
	// Beside the controller manager, the sentinel is meant to stand down.
	standsDown := func(r rule) bool { return r.Alert == "HoldfastSentinelStandingDown" }
	m := render(t, all, enable("prober", "controllerManager", "sentinel"))
	if got, want := fmt.Sprint(offered(m)), fmt.Sprint(slices.DeleteFunc(alerts(t), standsDown)); got != want {
		t.Errorf("the chart has the rules %s, want %s", got, want)
	}
	if pick[corev1.ConfigMap](t, m, "ConfigMap/holdfast-dashboard").Data["holdfast.json"] != labtest.ReadFile(t, dashboardFile) {
		t.Error("the chart has another dashboard")
	}
	if got := pick[metav1.PartialObjectMetadata](t, m, "PodMonitor/holdfast").Labels; got["release"] != "mine" {
		t.Errorf("the PodMonitor has the labels %v", got)
	}
	if slices.ContainsFunc(offered(render(t, all, enable("controllerManager"))), func(r rule) bool { return r.Alert == "HoldfastProberAbsent" }) {
		t.Error("a release without a prober alerts on its absence")
	}
	if slices.ContainsFunc(offered(render(t, all, enable("prober"))), func(r rule) bool { return r.Alert == "HoldfastControllerManagerAbsent" }) {
		t.Error("a release without a controller manager alerts on its absence")
	}
	if slices.ContainsFunc(offered(render(t, all, enable("prober"))), func(r rule) bool { return r.Alert == "HoldfastSentinelAbsent" }) {
		t.Error("a release without a sentinel alerts on its absence")
	}
	if !slices.ContainsFunc(offered(render(t, all, enable("sentinel"))), standsDown) {
		t.Error("a sentinel that is meant to hold may stand down without an alert")
	}
}

// unexported returns an error for each metric of the alerts and the dashboard that is not in a scrape.
func unexported(t *testing.T, scrape string) error {
	var errs []error
	for _, query := range slices.Concat(alerts(t), panelQueries(t)) {
		names := regexp.MustCompile(`holdfast_\w+|leader_election_\w+\{name="[\w-]+"\}`).FindAllString(query.Expr, -1)
		if len(names) == 0 {
			errs = append(errs, fmt.Errorf("%s names no metric of holdfast's", query.Alert))
		}
		for _, name := range names {
			if !strings.Contains(scrape, "\n"+name+" ") && !strings.Contains(scrape, "\n"+name+"{") {
				errs = append(errs, fmt.Errorf("%s names %s", query.Alert, name))
			}
		}
	}
	return errors.Join(errs...)
}
