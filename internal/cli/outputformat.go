package cli

import (
	"encoding/json"
	"errors"
	"io"

	"github.com/spf13/pflag"
	"sigs.k8s.io/yaml"
)

// outputFormat is the flag -o.
type outputFormat string

func (f *outputFormat) register(flags *pflag.FlagSet) {
	*f = "table"
	flags.VarP(f, "output", "o", "table, json or yaml")
}

func (f *outputFormat) String() string { return string(*f) }
func (f *outputFormat) Type() string   { return "format" }

func (f *outputFormat) Set(name string) error {
	if name != "table" && name != "json" && name != "yaml" {
		return errors.New("must be table, json or yaml")
	}
	*f = outputFormat(name)
	return nil
}

// print writes the data, or has table write it.
func (f *outputFormat) print(out io.Writer, data any, table func(io.Writer) error) error {
	switch *f {
	case "json":
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		return encoder.Encode(data)
	case "yaml":
		text, err := yaml.Marshal(data)
		if err == nil {
			_, err = out.Write(text)
		}
		return err
	default:
		return table(out)
	}
}
