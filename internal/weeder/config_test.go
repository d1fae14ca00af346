package weeder

import (
	"fmt"
	"strings"
	"testing"
)

const minimalConfig = `servicesAndDependantSelectors:
  etcd:
    podSelectors:
      - matchLabels: {role: apiserver}
`

func TestConfig(t *testing.T) {
	const minimal = "{5m0s map[etcd:[role=apiserver]]}"
	for text, want := range map[string]string{
		minimalConfig: minimal,
		"\ufeff" + strings.ReplaceAll(minimalConfig, "\n", "\r\n"): minimal,
		minimalConfig + `      - matchExpressions: [{key: role, operator: NotIn, values: [main, b]}]
  api: {podSelectors: [{}]}
watchDuration: 90s`: "{1m30s map[api:[] etcd:[role=apiserver role notin (b,main)]]}",
	} {
		if cfg, problems := ParseConfig([]byte(text)); len(problems) > 0 || fmt.Sprint(cfg) != want || !IsConfig([]byte(text)) {
			t.Errorf("%q: got %v, %v", text, cfg, problems)
		}
	}
}

func TestConfigProblems(t *testing.T) {
	add := func(line string) string { return minimalConfig + line + "\n" }
	const fatal, runs = true, false
	for _, tc := range []struct {
		config, want string
		fatal        bool
	}{
		{"", "servicesAndDependantSelectors: needs at least one", fatal},
		{"servicesAndDependantSelectors: [etcd]", "expected a mapping", fatal},
		{add("watchDuration: 5"), `watchDuration: "5" is not a duration`, fatal},
		{add("watchDuration: 0s"), "watchDuration: must be more than 0", fatal},
		{add("  api: {}"), "api.podSelectors: needs at least one selector", fatal},
		{add("      - matchLabel: {a: b}"), "etcd.podSelectors[1].matchLabel: unknown key; without it", fatal},
		{add("      - role: apiserver"), "etcd.podSelectors[1].role: unknown key; without it", fatal},
		{add("      - matchExpressions: [{key: a, operator: in, values: [b]}]"), "podSelectors[1]: is not a label selector", fatal},
		{add("      -"), "podSelectors[1]: is empty, and is ignored", runs},
		{add("watchDurations: 1m"), "watchDurations: unknown key", runs},
		{add(`  "a\nb": {podSelectors: [{}]}`), `"a\nb": cannot be the name of a Service`, runs},
		{add("  etcd: {podSelectors: [{}]}"), `key "etcd" already set`, runs},
	} {
		_, problems := ParseConfig([]byte(tc.config))
		if len(problems) != 1 || problems.Fatal() != tc.fatal || !strings.Contains(problems[0].String(), tc.want) {
			t.Errorf("%q: got %v, fatal %t; want only %q", tc.config, problems, problems.Fatal(), tc.want)
		}
	}
}

// Keys are read in any case, so a selector must be guarded in any case.
func TestMisspeltSelectorUnderAKeyInAnotherCase(t *testing.T) {
	text := strings.NewReplacer("podSelectors", "podselectors", "matchLabels", "matchLabel").Replace(minimalConfig)
	if cfg, problems := ParseConfig([]byte(text)); !problems.Fatal() {
		t.Errorf("accepted %v, with %v", cfg, problems)
	}
}

func FuzzParseConfig(f *testing.F) {
	f.Add([]byte(minimalConfig + "      - matchExpressions: [{key: a, operator: Exists}]\nwatchDuration: 1s"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if cfg, problems := ParseConfig(data); !problems.Fatal() && (cfg.Window <= 0 || len(cfg.Selectors) == 0) {
			t.Errorf("accepted %v", cfg)
		}
	})
}
