package configfile

import (
	"bytes"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Suggestion returns "; did you mean WORD?" for the known word that is closest to a
// misspelt one, or nothing if none is close.
func Suggestion(misspelt string, known ...string) string {
	var suggestion string
	closest := min(len(misspelt)/3, 3) + 1
	for _, word := range known {
		if d := distance(strings.ToLower(misspelt), strings.ToLower(word)); d < closest {
			closest, suggestion = d, "; did you mean "+word+"?"
		}
	}
	return suggestion
}

// distance counts the insertions, deletions, replacements and swaps of neighbours that
// turn a into b.
func distance(a, b string) int {
	var before, last []int
	for i := range len(a) + 1 {
		row := make([]int, len(b)+1)
		for j := range row {
			switch {
			case i == 0 || j == 0:
				row[j] = i + j
			case a[i-1] == b[j-1]:
				row[j] = last[j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				row[j] = 1 + min(last[j], row[j-1], before[j-2])
			default:
				row[j] = 1 + min(last[j], row[j-1], last[j-1])
			}
		}
		before, last = last, row
	}
	return last[len(b)]
}

// checkSpaces refuses the first character outside a comment that looks like a space, or like
// nothing. Text pasted from a web page has them, and YAML takes them for letters.
func (p *Problems) checkSpaces(data []byte) {
	if !utf8.Valid(data) { // UTF-16, or what the parser refuses
		return
	}
	for i, line := range bytes.Split(data, []byte("\n")) {
		code, _, _ := strings.Cut(" "+string(line), " #")
		for column, r := range []rune(code) {
			if r == '\u200b' || r != ' ' && unicode.Is(unicode.Zs, r) {
				name := "a special space"
				if r == '\u00a0' {
					name = "a no-break space"
				}
				p.Refuse(nil, fmt.Sprintf("line %d, column %d: %s (%U); type a plain space in its place", i+1, column, name, r))
				return
			}
		}
	}
}

// syntaxError names the two common causes for which the parser only says that it "found
// character that cannot start any token".
func syntaxError(data []byte, err error) string {
	for i, line := range strings.Split(string(data), "\n") {
		switch line = strings.TrimLeft(line, " \ufeff"); {
		case strings.HasPrefix(line, "```"):
			return fmt.Sprintf("line %d: ``` is Markdown, and not YAML; remove it", i+1)
		case strings.HasPrefix(line, "\t") && strings.Contains(err.Error(), fmt.Sprintf("line %d:", i+1)):
			return fmt.Sprintf("line %d: is indented with a tab; YAML takes only spaces", i+1)
		}
	}
	return strings.TrimPrefix(err.Error(), "error converting YAML to JSON: ")
}
