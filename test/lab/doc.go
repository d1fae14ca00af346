// Package lab tests the commands of holdfast-lab: up, its faults, the demos and the drill.
package lab
