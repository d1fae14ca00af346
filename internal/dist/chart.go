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
	files, err := readFiles(chart)
	if err != nil {
		return file{}, fmt.Errorf("read the chart: %w", err)
	}
	for i, f := range files {
		if f.name == "Chart.yaml" {
			f.data = chartVersion.ReplaceAllLiteral(f.data, []byte("version: "+strings.TrimPrefix(version, "v")))
			files[i].data = appVersion.ReplaceAllLiteral(f.data, []byte("appVersion: "+version))
		}
	}
	return file{name: ChartFile(version), data: compress(archive(under("holdfast", files)))}, nil
}
