package cli

import (
	"errors"

	"github.com/spf13/pflag"
)

// outputFormat is the flag -o of a command that prints a table by default.
type outputFormat string

const tableFormat outputFormat = "table"

func (f *outputFormat) register(flags *pflag.FlagSet) {
	*f = tableFormat
	flags.VarP(f, "output", "o", "table, json or yaml")
}

func (f *outputFormat) String() string { return string(*f) }
func (f *outputFormat) Type() string   { return "format" }

func (f *outputFormat) Set(name string) error {
	if outputFormat(name) != tableFormat && name != "json" && name != "yaml" {
		return errors.New("must be table, json or yaml")
	}
	*f = outputFormat(name)
	return nil
}
