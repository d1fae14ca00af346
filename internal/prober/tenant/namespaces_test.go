package tenant

import (
	"slices"
	"strings"
	"testing"
)

func TestNamespaces(t *testing.T) {
	for text, want := range map[string]struct{ has, listed []string }{
		"blue":            {has: []string{"blue"}, listed: []string{"blue"}},
		"green,blue,blue": {has: []string{"blue", "green"}, listed: []string{"blue", "green"}},
		"green,blue-*":    {has: []string{"blue-1", "green"}, listed: []string{""}},
		"*":               {has: []string{"blue", "blue-1", "green", "my-blue-1"}, listed: []string{""}},
	} {
		var n Namespaces
		err := n.Set(text)
		has := slices.DeleteFunc([]string{"blue", "blue-1", "green", "my-blue-1"}, func(name string) bool { return !n.Has(name) })
		if err != nil || !slices.Equal(has, want.has) || !slices.Equal(n.Listed(), want.listed) {
			t.Errorf("%s has %q and lists %q, with %v; want %q", text, has, n.Listed(), err, want)
		}
	}
	for text, want := range map[string]string{
		"": "at least one", "blue,": `"" is not`, "blue green": `"blue green" is not`, "Blue": `"Blue" is not`, "blue-[12]": `"blue-[12]" is not`,
	} {
		if err := new(Namespaces).Set(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
