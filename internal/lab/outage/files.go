package outage

import (
	"embed"
	"path"
	"strings"
)

//go:embed scenarios/*.txt
var files embed.FS

// Scenarios returns those in the scenarios directory, ordered by name.
func Scenarios() ([]Scenario, error) {
	entries, err := files.ReadDir("scenarios")
	if err != nil {
		return nil, err
	}
	var scenarios []Scenario
	for _, entry := range entries {
		text, err := files.ReadFile(path.Join("scenarios", entry.Name()))
		if err != nil {
			return nil, err
		}
		scenario, err := Parse(strings.TrimSuffix(entry.Name(), ".txt"), string(text))
		if err != nil {
			return nil, err
		}
		scenarios = append(scenarios, scenario)
	}
	return scenarios, nil
}
