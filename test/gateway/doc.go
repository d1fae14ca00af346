// Package gateway tests the shipped gateway against a real API server, with real
// traffic, in a network namespace of its own.
package gateway
