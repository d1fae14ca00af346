package history

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// maxNameBytes leaves room for a namespace, a workload and a container in one cell.
const maxNameBytes = 1024

// parseName returns the one spelling of a name in a file.
func parseName(cell string) (string, error) {
	switch {
	case len(cell) > maxNameBytes:
		return "", fmt.Errorf("is over the limit of %d bytes", maxNameBytes)
	case !utf8.ValidString(cell):
		return "", errors.New("is not UTF-8; save the file as UTF-8")
	case !printable(cell):
		return "", errors.New("has a control character")
	}
	cell = strings.Join(strings.Fields(strings.Map(plain, cell)), " ")
	if likeFormula(cell) {
		cell = strings.TrimPrefix(cell, "'")
	}
	return norm.NFC.String(cell), nil
}

// plain undoes what a web page or a word processor does to a name without a change in its look.
func plain(r rune) rune {
	switch r {
	case '\u00ad', '\u200b', '\u2060', '\ufeff': // a soft hyphen, and spaces without width
		return -1
	case '\u2010', '\u2011': // hyphens
		return '-'
	}
	return r
}

// spellings has the names of a column, by what is left without their case, width and final full stop.
type spellings map[string]string

// add refuses a name that is probably another one, mistyped. Kubernetes allows only one of the two.
func (s spellings) add(name string) error {
	key := strings.TrimRight(strings.ToLower(norm.NFKC.String(name)), ".")
	if other, ok := s[key]; ok && other != name {
		return fmt.Errorf("is nearly %.60q; spell the two alike if they are one, and else rename one", other)
	}
	s[key] = name
	return nil
}

// FormatName marks a name as text where a spreadsheet would compute it. parseName
// takes the mark off again.
func FormatName(name string) string {
	if likeFormula(name) {
		return "'" + name
	}
	return name
}

func likeFormula(name string) bool {
	return strings.IndexAny(strings.TrimLeft(name, "'"), "=+-@") == 0
}

func printable(name string) bool {
	return !strings.ContainsFunc(name, func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Bidi_Control) })
}
