// Package configfile reads the config files of the prober and the weeder. It is
// as lenient as dependency-watchdog, so that a file means the same to both, but
// it names what that leniency passes over.
package configfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"

	"sigs.k8s.io/yaml"
)

// maxBytes is what a ConfigMap can hold.
const maxBytes = 1 << 20

// Read returns the content of a config file.
func Read(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return ReadFrom(f, path)
}

// ReadFrom is Read for a stream. name is for the error.
func ReadFrom(r io.Reader, name string) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxBytes {
		return nil, fmt.Errorf("%s is over the limit of %d MiB", name, maxBytes>>20)
	}
	return data, nil
}

// Decode reads YAML as a T, whose fields are named as their keys. An unknown key
// is a warning, unless it is or contains one of the vital keys, without which
// the file would do harm.
func Decode[T any](p *Problems, data []byte, vital ...string) (file T, ok bool) {
	if p.checkSpaces(data); p.Fatal() {
		return file, false
	}
	err := yaml.Unmarshal(data, &file)
	if _, mismatch := errors.AsType[*json.UnmarshalTypeError](err); err == nil || mismatch {
		p.checkKeys(data, reflect.TypeFor[T](), vital)
	}
	if err != nil && !p.Fatal() {
		p.Refuse(nil, syntaxError(data, err))
	}
	return file, err == nil
}
