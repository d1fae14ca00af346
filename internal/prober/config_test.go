package prober

import (
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
)

const minimalConfig = `kubeConfigSecretName: probe
dependentResourceInfos:
  - ref: {apiVersion: apps/v1, kind: Deployment, name: kcm}
    scaleDown: {level: 1}
    scaleUp: {level: 0}
`

func TestConfigDefaults(t *testing.T) {
	want := Config{
		SecretName: "probe", Interval: 10 * time.Second, Jitter: 0.2, InitialDelay: 30 * time.Second, Timeout: 30 * time.Second,
		Grace: 40 * time.Second, PartialTimeout: 5 * time.Minute, FailureFraction: 0.6,
		Dependents: []dependent.Dependent{{
			Kind: appsv1.SchemeGroupVersion.WithKind("Deployment"), Name: "kcm", RestoreOnGiveWay: true,
			Down: dependent.Step{Level: 1, Timeout: 30 * time.Second}, Up: dependent.Step{Timeout: 30 * time.Second},
		}},
	}
	utf16LE := "\xff\xfe"
	for _, unit := range utf16.Encode([]rune(minimalConfig)) {
		utf16LE += string([]byte{byte(unit), byte(unit >> 8)})
	}
	for name, text := range map[string]string{
		"clean":   minimalConfig,
		"comment": "# a\u00a0b\n" + minimalConfig,
		"crlf":    strings.ReplaceAll(minimalConfig, "\n", "\r\n"),
		"bom":     "\ufeff" + minimalConfig,
		"utf-16":  utf16LE,
		"markers": "---\n" + minimalConfig + "---\n# nothing\n",
		"nulls":   minimalConfig + "probeInterval:\nnodeLeaseFailureFraction: null\n",
		"json": `{"kubeConfigSecretName":"probe","dependentResourceInfos":[{"scaleDown":{"level":1},"scaleUp":{"level":0},
			"ref":{"apiVersion":"apps/v1","kind":"Deployment","name":"kcm"}}]}`,
	} {
		if got, problems := ParseConfig([]byte(text)); len(problems) > 0 || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, problems)
		}
	}
}

func TestTheSecretsNameIsOptional(t *testing.T) {
	got, problems := ParseConfig([]byte(strings.TrimPrefix(minimalConfig, "kubeConfigSecretName: probe\n")))
	if len(problems) > 0 || got.SecretName != "shoot-access-dependency-watchdog-probe" {
		t.Errorf("got %q, %v", got.SecretName, problems)
	}
}

func TestConfigReadsEveryField(t *testing.T) {
	got, problems := ParseConfig([]byte(`
kubeConfigSecretName: probe
probeInterval: 1s
initialDelay: 0
probeTimeout: 3s
backoffJitterFactor: 0
kcmNodeMonitorGraceDuration: 2m
nodeLeaseFailureFraction: 1
partialHoldTimeout: never
dependentResourceInfos:
  - ref:
      apiVersion: apps/v1
      kind: StatefulSet
      name: $(TENANT)-kcm
    optional: true
    scaleDown: {level: 4, initialDelay: 5s, timeout: 6s}
    scaleUp: {level: 7, initialDelay: 8s, timeout: 9s}
`))
	want := Config{
		SecretName: "probe", Interval: time.Second, Timeout: 3 * time.Second, Grace: 2 * time.Minute, FailureFraction: 1,
		Dependents: []dependent.Dependent{{
			Kind: appsv1.SchemeGroupVersion.WithKind("StatefulSet"), Name: "$(TENANT)-kcm", Optional: true, RestoreOnGiveWay: true,
			Down: dependent.Step{Level: 4, Delay: 5 * time.Second, Timeout: 6 * time.Second},
			Up:   dependent.Step{Level: 7, Delay: 8 * time.Second, Timeout: 9 * time.Second},
		}},
	}
	if len(problems) > 0 || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, problems)
	}
}

func TestConfigReadsPauses(t *testing.T) {
	got, problems := ParseConfig([]byte(minimalConfig + `
  - {ref: {apiVersion: apps/v1, kind: Deployment, name: kcm}, pause: {annotation: a/b, value: ""}, scaleDown: {}, scaleUp: {}}
  - ref: {apiVersion: a.io/v1, kind: B}
    selector: tenant=$(TENANT)
    pause: {field: spec.until, value: "true"}
    liftPauseEvery: 5m
    outside: {namespace: all, tenantNamespace: all-$(TENANT)}
    scaleDown: {}
    scaleUp: {}
`))
	step := dependent.Step{Timeout: 30 * time.Second}
	want := []dependent.Dependent{{
		Kind: appsv1.SchemeGroupVersion.WithKind("Deployment"), Name: "kcm", Down: step, Up: step,
		Pause: &dependent.Pause{Annotation: "a/b", Value: []byte(`""`)},
	}, {
		Kind: schema.GroupVersionKind{Group: "a.io", Version: "v1", Kind: "B"}, Selector: "tenant=$(TENANT)", Down: step, Up: step, LiftEvery: 5 * time.Minute,
		Pause:   &dependent.Pause{Field: "spec.until", Value: []byte(`"true"`)},
		Outside: &dependent.Outside{Namespace: "all", TenantNamespace: "all-$(TENANT)"},
	}}
	if len(problems) > 0 || !reflect.DeepEqual(got.Dependents[1:], want) {
		t.Errorf("got %+v, %v", got.Dependents, problems)
	}
}

func TestWhatGivingWayRestores(t *testing.T) {
	const pause = ", pause: {annotation: a/b, value: x}"
	for _, tc := range []struct {
		name, level, keys string
		want              bool
	}{
		{"scheduler", "0", "", true},
		{"scheduler", "1", "", false},
		{"scheduler", "0", ", restoreOnGiveWay: false", false},
		{"scheduler", "1", ", restoreOnGiveWay: true", true},
		{"check", "0", pause, false},
		{"check", "0", pause + ", restoreOnGiveWay: true", true},
		{"machine-controller-manager", "0", "", false},
		{"machine-api-controllers", "0", "", false},
		{"capi-controller-manager", "0", "", false},
		{"$(TENANT)-cluster-autoscaler", "0", "", false},
	} {
		cfg, problems := ParseConfig([]byte(minimalConfig +
			"  - {ref: {apiVersion: apps/v1, kind: Deployment, name: " + tc.name + "}, scaleDown: {}, scaleUp: {level: " + tc.level + "}" + tc.keys + "}"))
		if len(problems) > 0 || !cfg.Dependents[0].RestoreOnGiveWay || cfg.Dependents[1].RestoreOnGiveWay != tc.want {
			t.Errorf("%+v: got %+v, %v", tc, cfg.Dependents, problems)
		}
	}
}

func TestConfigProblems(t *testing.T) {
	add := func(line string) string { return minimalConfig + line + "\n" }
	change := func(from, to string) string { return strings.Replace(minimalConfig, from, to, 1) }
	second := func(ref string) string { return add("  - {ref: {" + ref + "}, scaleDown: {}, scaleUp: {}}") }
	paused := func(keys string) string {
		return add("  - {ref: {apiVersion: a.io/v1, kind: B, name: $(TENANT)}, scaleDown: {}, scaleUp: {level: 1}, " + keys + "}")
	}
	const pause = "pause: {field: spec.pause, value: true}"
	selected := func(selector string) string {
		return strings.Replace(paused(pause+", selector: '"+selector+"'"), ", name: $(TENANT)", "", 1)
	}
	const fatal, runs = true, false
	for _, tc := range []struct {
		config, want string
		fatal        bool
	}{
		{change("kcm", "'${TENANT}-kcm'"), `[0].ref.name: "${TENANT}-kcm" has no placeholder that is filled in; did you mean "$(TENANT)-kcm"?`, fatal},
		{change("kcm", "$tenant-kcm"), `did you mean "$(TENANT)-kcm"?`, fatal},
		{change("Deployment", "Deploymnet"), `[0].ref.kind: the group apps has no kind "Deploymnet"; did you mean Deployment?`, fatal},
		{change("apps/v1", "app/v1"), `[0].ref.apiVersion: "app/v1" has no kind Deployment; did you mean apps/v1?`, fatal},
		{change("level: 1", `level: "1"`), `dependentResourceInfos[0].scaleDown.level: expected a whole number, found the text "1"; write it without quotes`, fatal},
		{change("level: 1", "level: 1.5"), "[0].scaleDown.level: expected a whole number, found 1.5", fatal},
		{change("    scaleUp", "  \u00a0 scaleUp"), "line 5, column 3: a no-break space (U+00A0)", fatal},
		{"- a", "expected a mapping of keys to values, found a list", fatal},
		{"kubeConfigSecretName: probe", "dependentResourceInfos: needs", fatal},
		{add("probeInterval: 10"), `probeInterval: "10" is not a duration`, fatal},
		{add("probeInterval: 0s"), "probeInterval: must be more than 0", fatal},
		{add("kcmNodeMonitorGraceDuration: -1s"), "kcmNodeMonitorGraceDuration: must be more than 0", fatal},
		{add("nodeLeaseFailureFraction: 60"), "nodeLeaseFailureFraction: must be more than 0 and at most 1", fatal},
		{add("nodeLeaseFailureFraction: 0"), "nodeLeaseFailureFraction: must be", fatal},
		{add("nodeLeaseFailureFraction: 60%"), "nodeLeaseFailureFraction: expected a number", fatal},
		{add("partialHoldTimeout: 0"), `partialHoldTimeout: "0" is not a positive duration`, fatal},
		{add("\tprobeInterval: 1s"), "line 6: is indented with a tab", fatal},
		{"```yaml\n" + minimalConfig + "```", "line 1: ``` is Markdown", fatal},
		{change("level: 1", "level: one"), "scaleDown.level: expected a whole number", fatal},
		{change("level: 1", "timeout: 0s"), "dependentResourceInfos[0].scaleDown.timeout: must be", fatal},
		{change("    scaleUp: {level: 0}\n", ""), "dependentResourceInfos[0].scaleUp: is required", fatal},
		{change("apps/v1", "a/b/c"), "dependentResourceInfos[0].ref.apiVersion", fatal},
		{change("probe", "my probe"), `kubeConfigSecretName: "my probe" cannot be`, fatal},

		{paused("pause: {value: true}"), "[1].pause: needs either annotation or field", fatal},
		{paused("pause: {field: a, annotation: b, value: x}"), "needs either", fatal},
		{paused("pause: {field: spec.pause}"), "needs a value", fatal},
		{paused("pause: {field: spec.pause, value: {a: 1}}"), "must be text, a number", fatal},
		{paused("pause: {field: .spec.pause, value: true}"), "is not a path of keys", fatal},
		{paused("pause: {field: status.pause, value: true}"), "under status cannot be", fatal},
		{paused("pause: {annotation: a/b/c, value: x}"), "cannot be the key", fatal},
		{paused("pause: {annotation: holdfast.dev/pause, value: x}"), "that record a hold", fatal},
		{paused("pause: {annotation: paused, value: yes}"), "in quotes", fatal},
		{paused("puase: {field: spec.pause, value: true}"), "[1].puase: unknown key; check its spelling", fatal},
		{paused("field: spec.pause"), "[1].field: unknown key; check", fatal},
		{paused("pause: null"), "[1].pause: is empty", fatal},
		{paused("outside: {tenantNamespace: a}"), "[1].outside: needs pause", fatal},
		{paused(pause + ", selector: a=b"), "[1].selector: cannot be given with ref.name", fatal},
		{paused("liftPauseEvery: 5m"), "[1].liftPauseEvery: needs pause", fatal},
		{paused(pause + ", liftPauseEvery: 0s"), "[1].liftPauseEvery: must be more than 0", fatal},
		{paused(pause + ", liftPauseEvery: 5s"), "[1].liftPauseEvery: must be at least 1m0s", fatal},
		{strings.Replace(paused(pause+", liftPauseEvery: 5m"), "scaleUp: {level: 1}", "scaleUp: {initialDelay: 20s}", 1), "the pause is never lifted", fatal},
		{paused("restoreOnGiveWay: never"), "restoreOnGiveWay: expected", fatal},
		{selected("a=b=c"), "[1].selector: ", fatal},
		{selected(" "), "[1].selector: would match everything", fatal},
		{paused(pause + ", outside: {}"), "[1].outside.tenantNamespace: is required", fatal},
		{paused(pause + ", outside: {namespace: A, tenantNamespace: a}"), `[1].outside.namespace: "A" is not`, fatal},
		{strings.Replace(paused(pause+", outside: {tenantNamespace: $(TENANT)}"), "name: $(TENANT)", "name: all", 1), "the same object for every tenant", fatal},
		{strings.Replace(paused(pause), "scaleDown: {}", "scaleDown: {level: 2}", 1), "[1].scaleDown.level: is after that of dependentResourceInfos[0]", runs},

		{second("apiVersion: apps/v1, name: b"), `dependentResourceInfos[1].ref.kind: "" is not a kind`, runs},
		{second("apiVersion: apps/v1, kind: B., name: b"), `ref.kind: "B." is not a kind`, runs},
		{second("kind: Deployment, name: b"), `dependentResourceInfos[1].ref.apiVersion: "" is not`, runs},
		{second("apiVersion: apps/v1, kind: Deployment, name: $(NAME)-b"), `ref.name: "$(NAME)-b" is not a name`, runs},
		{add("probeIntervall: 1s"), "probeIntervall: unknown key; did you mean probeInterval?", runs},
		{add(`"a\nb": 1`), `"a\nb": unknown key`, runs},
		{change("level: 1", "tier: 1"), "dependentResourceInfos[0].scaleDown.tier: unknown key", runs},
		{change("kubeConfig", "kubeconfig"), "kubeconfigSecretName: is read as kubeConfigSecretName", runs},
		{add("kubeConfigSecretName: other"), `line 6: key "kubeConfigSecretName" already set`, runs},
		{add("---\nprobeInterval: 1s"), "only the first YAML document", runs},
		{add("initialDelay: -1s"), "initialDelay: -1s is negative", runs},
		{add("backoffJitterFactor: -1"), "backoffJitterFactor: -1 is negative", runs},
		{add("probeTimeout: 0s"), "probeTimeout: 0s would let", runs},
		{add("probeTimeout: 30ms"), "probeTimeout: 30ms is too short", runs},
		{change("level: 1", "level: -1"), "scaleDown.level: -1 is negative", runs},
		{add("kcmNodeMonitorGraceDuration: 35s"), "kcmNodeMonitorGraceDuration: 35s is too short", runs},
		{change("level: 1", "initialDelay: 16s"), "dependentResourceInfos[0].scaleDown.initialDelay: the delays", runs},
		{second("apiVersion: apps/v1, kind: deployment, name: kcm"), "dependentResourceInfos[1].ref: repeats dependentResourceInfos[0]", runs},
	} {
		_, problems := ParseConfig([]byte(tc.config))
		if len(problems) != 1 || !strings.Contains(problems[0].String(), tc.want) || problems.Fatal() != tc.fatal {
			t.Errorf("want only %q, fatal %t; got %v, fatal %t", tc.want, tc.fatal, problems, problems.Fatal())
		}
	}
}

func FuzzParseConfig(f *testing.F) {
	f.Add([]byte(minimalConfig))
	f.Add([]byte(minimalConfig + "x: &a [{ref: 1}]\nprobeInterval: 1s\n---\n- *a"))
	f.Add([]byte(minimalConfig + "    pause: {field: spec.a, value: 1}\n    selector: a=$(TENANT)\n    outside: {tenantNamespace: a}\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		cfg, problems := ParseConfig(data)
		if problems.Fatal() {
			return
		}
		if cfg.Interval <= 0 || cfg.Timeout <= 0 || cfg.Grace <= 0 || cfg.InitialDelay < 0 || cfg.Jitter < 0 ||
			cfg.FailureFraction <= 0 || cfg.FailureFraction > 1 || len(cfg.Dependents) == 0 {
			t.Errorf("accepted %+v", cfg)
		}
	})
}
