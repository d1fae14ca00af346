// Package prober tests the shipped prober, and the commands that administer its holds,
// against real API servers.
package prober
