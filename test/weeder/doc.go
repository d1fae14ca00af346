// Package weeder tests the shipped weeder against a real API server, under its
// documented permissions.
package weeder
