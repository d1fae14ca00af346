package configfile

import (
	"fmt"
	"math"
	"reflect"
	"strconv"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

var kindNames = map[reflect.Kind]string{
	reflect.Bool: "true or false", reflect.Int: "a whole number", reflect.Float64: "a number",
	reflect.String: "text", reflect.Slice: "a list",
	reflect.Struct: "a mapping of keys to values", reflect.Map: "a mapping of keys to values",
}

// checkType refuses a value that cannot be decoded as want. The decoder does too, but
// stops at the first, and does not say which entry of a list has it.
func (p *Problems) checkType(path *field.Path, value any, want reflect.Kind) {
	fits, found := want == reflect.String, fmt.Sprint(value) // Any scalar is read as text.
	switch v := value.(type) {
	case nil:
		return
	case bool:
		fits = fits || want == reflect.Bool
	case float64:
		fits = fits || want == reflect.Float64 || want == reflect.Int && v == math.Trunc(v)
	case string:
		found = fmt.Sprintf("the text %.40q", v)
		if _, err := strconv.ParseFloat(v, 64); err == nil && (want == reflect.Int || want == reflect.Float64) ||
			want == reflect.Bool && (v == "true" || v == "false") {
			found += "; write it without quotes"
		}
	case []any:
		fits, found = want == reflect.Slice, kindNames[reflect.Slice]
	case map[string]any:
		fits, found = want == reflect.Struct || want == reflect.Map, kindNames[reflect.Map]
	}
	if !fits {
		p.Refuse(path, fmt.Sprintf("expected %s, found %s", kindNames[want], found))
	}
}
