// Genalerts turns the prober's alerts into a PrometheusRule for a Gardener seed.
package main

import (
	"fmt"
	"log"
	"maps"
	"os"
	"slices"

	"sigs.k8s.io/yaml"
)

const (
	group = "holdfast-prober"

	head = `# Generated from deploy/chart/files/alerts.yaml by "go generate ./deploy/...". DO NOT EDIT.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: aggregate-holdfast
  namespace: garden
  labels: {prometheus: aggregate}
`
)

// routing is what the seed's Alertmanager goes by. It drops an alert without a
// visibility, and groups the others by service.
var routing = map[string]string{"service": "holdfast", "type": "seed", "visibility": "operator"}

type ruleGroup struct {
	Name  string `json:"name"`
	Rules []struct {
		Alert       string            `json:"alert"`
		Expr        string            `json:"expr"`
		For         string            `json:"for,omitempty"`
		KeepFiring  string            `json:"keep_firing_for,omitempty"`
		Labels      map[string]string `json:"labels"`
		Annotations map[string]string `json:"annotations"`
	} `json:"rules"`
}

type ruleFile struct {
	Groups []ruleGroup `json:"groups"`
}

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: genalerts RULES OUTPUT")
	}
	if err := generate(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func generate(from, to string) error {
	text, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	var file ruleFile
	if err := yaml.UnmarshalStrict(text, &file); err != nil {
		return fmt.Errorf("%s: %w", from, err)
	}
	file.Groups = slices.DeleteFunc(file.Groups, func(g ruleGroup) bool { return g.Name != group })
	if len(file.Groups) == 0 {
		return fmt.Errorf("%s has no group %s", from, group)
	}
	for _, rule := range file.Groups[0].Rules {
		maps.Copy(rule.Labels, routing)
	}
	spec, err := yaml.Marshal(map[string]ruleFile{"spec": file})
	if err != nil {
		return err
	}
	return os.WriteFile(to, append([]byte(head), spec...), 0o644)
}
