package main

import (
	"io"
	"strings"
	"testing"
)

func TestParseOptions(t *testing.T) {
	const p = "--prober=a=true "
	for args, want := range map[string]string{
		p + "--shapes=1x10,3x5 rest calm": "",
		p:                                 "one scenario",
		"rest":                            "one --prober",
		p + p + "rest":                    "is taken",
		"--prober=true rest":              "NAME=COMMAND",
		"--prober=a=./missing rest":       "no such file",
		p + "rest --nodes=3":              "flags go first",
		p + "--nodes=1 rest":              "--nodes",
		p + "--parallel=0 rest":           "--parallel",
		p + "--shapes=1x10x3 rest":        "TENANTSxNODES",
	} {
		_, err := parseOptions(strings.Fields(args), io.Discard)
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error %v, want %q", args, err, want)
		}
	}
}
