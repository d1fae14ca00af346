// Package buildinfo tells which holdfast this is.
package buildinfo

import "runtime/debug"

// release is set by the linker in a release build.
var release string

// Version is that of the release, or else the one that the Go toolchain stamped
// on the binary.
func Version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
