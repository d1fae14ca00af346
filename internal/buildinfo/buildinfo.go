// Package buildinfo tells which holdfast this is.
package buildinfo

import "runtime/debug"

// Version is the version that the Go toolchain stamped on the binary.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
