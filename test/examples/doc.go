// Package examples applies the files of deploy/examples to a real API server, and
// takes the shipped binaries through an outage with each.
package examples
