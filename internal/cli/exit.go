package cli

import "errors"

// exitError ends the process with a code of its own.
type exitError struct {
	message string
	code    int
}

func (e exitError) Error() string { return e.message }

func exitCode(err error) int {
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.code
	}
	if err != nil {
		return 1
	}
	return 0
}
