// Package lab tests the commands of holdfast-lab: up, its faults, and the demos.
package lab
