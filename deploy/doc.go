// Package deploy has no code. It keeps the chart's copies of the CRDs current,
// since Helm reads nothing outside a chart.
package deploy

//go:generate sh -c "rm -f chart/files/crds/* && cp ../api/crds/*.yaml chart/files/crds/"
