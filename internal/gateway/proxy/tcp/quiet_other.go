//go:build !unix

package tcp

// isQuiet cannot look at a socket here, so no connection is reused.
func isQuiet(uintptr) bool { return false }
