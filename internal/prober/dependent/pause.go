package dependent

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
)

// The record of a pause. It is apart from that of scaling, so that one object
// can have both, and dependency-watchdog takes no notice of it.
const (
	// PauseAnnotation has the whole record, in JSON.
	PauseAnnotation = "holdfast.dev/pause"
	// PausedLabel has the tenant's namespace. It lets paused objects be found
	// without reading every object of every kind.
	PausedLabel = "holdfast.dev/paused"
)

// Pause is what makes an object's controller leave it alone.
type Pause struct {
	// Either Annotation, a key, or Field, a path such as spec.paused, is set.
	Annotation string `json:"annotation,omitempty"`
	Field      string `json:"field,omitempty"`
	// Value is what it is set to during a hold.
	Value json.RawMessage `json:"value"`
}

// Check returns an error unless the pause can be set and put back.
func (p Pause) Check() error {
	path := p.path()
	switch {
	case (p.Annotation == "") == (p.Field == ""):
		return errors.New("needs either annotation or field")
	case len(p.Value) == 0 || string(p.Value) == "null":
		return errors.New("needs a value")
	case compound(p.Value):
		return errors.New("its value must be text, a number, or true or false")
	case p.Field == "" && len(validation.IsQualifiedName(strings.ToLower(p.Annotation))) > 0:
		return fmt.Errorf("%.80q cannot be the key of an annotation", p.Annotation)
	case strings.HasPrefix(p.Annotation, "holdfast.dev/") || strings.HasPrefix(p.Annotation, "dependency-watchdog.gardener.cloud/"):
		return fmt.Errorf("%s is among the annotations that record a hold", p.Annotation)
	case p.Field == "" && p.Value[0] != '"':
		return fmt.Errorf("the value of an annotation is text: put %.40s in quotes", p.Value)
	case p.Field == "":
		return nil
	case slices.ContainsFunc(path, func(key string) bool { return len(validation.IsConfigMapKey(key)) > 0 }):
		return fmt.Errorf("%.80q is not a path of keys such as spec.paused", p.Field)
	case slices.Contains([]string{"apiVersion", "kind", "metadata", "status"}, path[0]):
		return fmt.Errorf("a field under %s cannot be a pause", path[0])
	default:
		return nil
	}
}

func compound(value json.RawMessage) bool {
	return len(value) > 0 && (value[0] == '{' || value[0] == '[')
}

func (p Pause) String() string { return p.describe(p.Value) }

// describe shows the pause with a value, which is nil for none.
func (p Pause) describe(value json.RawMessage) string {
	name := p.Field
	if name == "" {
		name = "annotation " + p.Annotation
	}
	if value == nil {
		return "no " + name
	}
	return fmt.Sprintf("%s=%.80s", name, value)
}

func (p Pause) path() []string {
	if p.Field == "" {
		return []string{"metadata", "annotations", p.Annotation}
	}
	return strings.Split(p.Field, ".")
}

// valueIn returns nil if u has none.
func (p Pause) valueIn(u *unstructured.Unstructured) json.RawMessage {
	value, _, _ := unstructured.NestedFieldNoCopy(u.Object, p.path()...)
	if value == nil {
		return nil
	}
	text, _ := json.Marshal(value) // it came from JSON
	return text
}

func (p Pause) isSetIn(u *unstructured.Unstructured) bool { return bytes.Equal(p.valueIn(u), p.Value) }

// pauseRecord is the stored form of a pause. It is enough to put the object
// back, whatever the config has become.
type pauseRecord struct {
	plan
	Tenant string    `json:"tenant"`
	Since  time.Time `json:"since"`
	Pause
	// Was is the value to put back. Nil means that there was none.
	Was json.RawMessage `json:"was,omitempty"`
	// Parents counts the mappings around the field that were made to hold it.
	Parents int `json:"parents,omitempty"`
	// Lifted means that Was has been put back for a while. A pause that the object
	// has now is someone else's.
	Lifted bool `json:"lifted,omitempty"`
}

// isSetIn allows for a client in Go, which leaves out a field that is false, 0 or
// empty when it writes the object. Were that taken for someone's own change, the
// value to put back would be lost.
func (r pauseRecord) isSetIn(u *unstructured.Unstructured) bool {
	omissible := r.Field != "" && slices.Contains([]string{`false`, `0`, `""`}, string(r.Value))
	return !r.Lifted && (r.Pause.isSetIn(u) || omissible && r.valueIn(u) == nil)
}

// check keeps a made-up record from having holdfast write more than one plain
// value, with RBAC permissions that its author may lack.
func (r pauseRecord) check() error {
	if compound(r.Was) || r.Was != nil && r.Parents > 0 {
		return errors.New("what it would put back is no value that a pause replaces")
	}
	return cmp.Or(r.plan.check(), r.Check())
}

// pauseRecordOf returns nil if u has no record of its own, or an unreadable one.
func pauseRecordOf(u interface{ GetAnnotations() map[string]string }, kind string) (*pauseRecord, error) {
	text, ok := u.GetAnnotations()[PauseAnnotation]
	if !ok {
		return nil, nil
	}
	r, err := decode[pauseRecord](text)
	if err != nil {
		return nil, fmt.Errorf("cannot read the annotation %s: %w", PauseAnnotation, err)
	}
	if r.Kind != kind {
		return nil, nil
	}
	return &r, nil
}
