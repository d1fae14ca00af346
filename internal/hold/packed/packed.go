// Package packed makes a struct small enough for an annotation on an election Lease: a
// JSON object with the field "version", gzipped, in base64.
package packed

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"strings"
)

// maxJSONBytes bounds what a reader unpacks.
const maxJSONBytes = 16 << 20

// Encode packs value, which must encode as a JSON object with at least one field.
func Encode[T any](value T, version int) (string, error) {
	object, err := json.Marshal(value)
	if err != nil {
		return "", err
	}
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	fmt.Fprintf(zipper, "{\"version\":%d,%s\n", version, object[1:]) // Close reports the error.
	err = zipper.Close()
	return base64.StdEncoding.EncodeToString(zipped.Bytes()), err
}

// Decode reads what Encode returned for that version.
func Decode[T any](text string, version int) (T, error) {
	var value, zero T
	unzipped, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(text)))
	if err != nil {
		return zero, err
	}
	var object json.RawMessage
	if err := json.NewDecoder(io.LimitReader(unzipped, maxJSONBytes)).Decode(&object); err != nil {
		return zero, err
	}
	// Another version's fields may have other types, which is then not the cause.
	var header struct {
		Version int `json:"version"`
	}
	if err := json.Unmarshal(object, &header); err != nil {
		return zero, err
	} else if header.Version != version {
		return zero, fmt.Errorf("its version is %d, and this holdfast reads %d", header.Version, version)
	}
	if err := json.Unmarshal(object, &value); err != nil {
		return zero, err
	}
	return value, nil
}
