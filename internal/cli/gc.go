package cli

import (
	"os"
	"runtime/debug"
)

// setDefaultGCPercent yields to GOGC.
func setDefaultGCPercent(percent int) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(percent)
	}
}
