// Package examples has no code. It keeps Gardener's alerts in step with the chart's.
package examples

//go:generate go run ./internal/genalerts ../chart/files/alerts.yaml gardener/alerts.yaml
