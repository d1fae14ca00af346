package dist

import (
	"fmt"
	"io/fs"
	"regexp"
	"strings"
)

const chartDir = "deploy/chart"

var (
	chartVersion = regexp.MustCompile(`(?m)^version: .*$`)
	appVersion   = regexp.MustCompile(`(?m)^appVersion: .*$`)
)

// ChartFile returns the name of a release's chart.
func ChartFile(version string) string { return "holdfast-" + strings.TrimPrefix(version, "v") + ".tgz" }

// packChart does what `helm package` would, so that a release needs only Go.
func packChart(chart fs.FS, version string) (file, error) {
	number := strings.TrimPrefix(version, "v")
	var files []file
	err := fs.WalkDir(chart, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasPrefix(entry.Name(), ".") {
			return err
		}
		data, err := fs.ReadFile(chart, name)
		if name == "Chart.yaml" {
			data = chartVersion.ReplaceAllLiteral(data, []byte("version: "+number))
			data = appVersion.ReplaceAllLiteral(data, []byte("appVersion: "+version))
		}
		files = append(files, file{name: name, data: data})
		return err
	})
	if err != nil {
		return file{}, fmt.Errorf("read the chart: %w", err)
	}
	return file{name: ChartFile(version), data: compress(archive(under("holdfast", files)))}, nil
}
