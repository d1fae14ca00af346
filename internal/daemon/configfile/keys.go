package configfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	yamlv2 "go.yaml.in/yaml/v2"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"
)

// UnknownKey begins the message of the warning about one.
const UnknownKey = "unknown key"

// checkKeys finds what a lenient reading passes over in silence.
func (p *Problems) checkKeys(data []byte, shape reflect.Type, vital []string) {
	var document yamlv2.MapSlice
	documents := yamlv2.NewDecoder(bytes.NewReader(data))
	_ = documents.Decode(&document) // the first has been read before
	for {
		document = nil
		if err := documents.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil || len(document) > 0 {
			*p = append(*p, Problem{Message: "only the first YAML document is read; remove the --- and merge what follows it"})
			break
		}
	}

	if _, err := yaml.YAMLToJSONStrict(data); err != nil {
		*p = append(*p, Problem{Message: strings.Join(strings.Fields(err.Error()), " ") + "; the last value counts"})
	}

	var tree any // the file's shape is what is in question
	if yaml.Unmarshal(data, &tree) == nil {
		p.checkValue(nil, tree, shape, vital)
	}
}

func (p *Problems) checkValue(path *field.Path, node any, shape reflect.Type, vital []string) {
	if shape.Kind() == reflect.Pointer {
		shape = shape.Elem()
	}
	if shape == reflect.TypeFor[json.RawMessage]() {
		return
	}
	p.checkType(path, node, shape.Kind())
	items, _ := node.([]any)
	entries, _ := node.(map[string]any)
	switch shape.Kind() {
	case reflect.Slice:
		for i, item := range items {
			p.checkValue(path.Index(i), item, shape.Elem(), vital)
		}
	case reflect.Map:
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			p.checkValue(Child(path, key), entries[key], shape.Elem(), vital)
		}
	case reflect.Struct:
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			p.checkKey(Child(path, key), key, entries[key], shape, vital)
		}
	default: // A scalar has nothing in it.
	}
}

func (p *Problems) checkKey(path *field.Path, key string, value any, shape reflect.Type, vital []string) {
	// The Go names differ from the keys in case only, which decoding ignores.
	known, ok := shape.FieldByNameFunc(func(name string) bool { return strings.EqualFold(name, key) })
	spelling := keyOf(known)
	inner, _ := value.(map[string]any)
	switch lost := slices.IndexFunc(vital, func(v string) bool { return v == key || inner[v] != nil }); {
	case !ok && lost >= 0:
		p.Refuse(path, fmt.Sprintf("unknown key; check its spelling and indentation, since %q must not be passed over", vital[lost]))
	case !ok:
		p.Warn(path, UnknownKey+Suggestion(key, keysOf(shape)...))
	case value == nil && slices.Contains(vital, spelling):
		p.Refuse(path, "is empty")
	case spelling != key:
		p.Warn(path, "is read as "+spelling)
	}
	if ok {
		p.checkValue(path, value, known.Type, vital)
	}
}

func keyOf(f reflect.StructField) string {
	key, _, _ := strings.Cut(f.Tag.Get("json"), ",")
	return key
}

func keysOf(shape reflect.Type) (keys []string) {
	for i := range shape.NumField() {
		keys = append(keys, keyOf(shape.Field(i)))
	}
	return keys
}

// Child is the path of a key that the user wrote, quoted if it could disturb a
// terminal or forge a line.
func Child(path *field.Path, key string) *field.Path {
	if quoted := strconv.Quote(key); quoted != `"`+key+`"` || key == "" {
		return path.Child(quoted)
	}
	return path.Child(key)
}
