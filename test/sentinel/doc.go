// Package sentinel tests the sentinel on simulated nodes with holdfast doctor, and beside the other two holds.
package sentinel
