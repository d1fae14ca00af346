// Package install tests what is published: the chart, with the real Helm; the
// alerts and the dashboard; and the files of a release.
//
// The tests run in a network namespace, so they can reach no other host.
package install
