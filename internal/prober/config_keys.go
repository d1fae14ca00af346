package prober

import (
	"bytes"
	"errors"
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

// checkKeys finds what a lenient reading passes over in silence.
func (p *Problems) checkKeys(data []byte) {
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
		p.unknownKeys(nil, tree, reflect.TypeFor[configFile]())
	}
}

func (p *Problems) unknownKeys(path *field.Path, node any, shape reflect.Type) {
	if shape.Kind() == reflect.Pointer {
		shape = shape.Elem()
	}
	switch node := node.(type) {
	case []any:
		for i, item := range node {
			p.unknownKeys(path.Index(i), item, shape.Elem())
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(node)) {
			// The Go names differ from the keys in case only, which decoding ignores.
			known, ok := shape.FieldByNameFunc(func(name string) bool { return strings.EqualFold(name, key) })
			switch {
			case !ok:
				p.warn(path.Child(printable(key)), "unknown key")
				continue
			case known.Tag.Get("json") != key:
				p.warn(path.Child(key), "is read as "+known.Tag.Get("json"))
			}
			p.unknownKeys(path.Child(key), node[key], known.Type)
		}
	}
}

// printable quotes text that could disturb a terminal or forge a line.
func printable(text string) string {
	if quoted := strconv.Quote(text); quoted != `"`+text+`"` || text == "" {
		return quoted
	}
	return text
}
