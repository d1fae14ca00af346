package match

import (
	"errors"
	"strconv"
	"strings"
)

var (
	errRelativePath  = errors.New("the path does not begin with a slash")
	errBadEscape     = errors.New("the path has a malformed escape")
	errAmbiguousPath = errors.New("the path hides a parent segment")
)

// NormalPath returns the one spelling of an escaped path that is both matched and forwarded, so that a backend cannot
// read a path as belonging to another rule. It follows RFC 3986, section 6.2.2, and also merges slashes.
//
// An escaped slash stays escaped. Some backends split at it, or at a backslash, or drop what follows a semicolon, so a
// path in which that would uncover ".." is refused.
func NormalPath(path string) (string, error) {
	if !strings.HasPrefix(path, "/") {
		return "", errRelativePath
	}
	if isPlain(path) {
		return path, nil
	}
	path, err := normalEscapes(path)
	if err != nil {
		return "", err
	}

	var kept []string
	var directory bool
	for segment := range strings.SplitSeq(path[1:], "/") {
		directory = segment == "" || segment == "." || segment == ".."
		switch {
		case segment == "..":
			kept = kept[:max(0, len(kept)-1)]
		case hidesParent(segment):
			return "", errAmbiguousPath
		case !directory:
			kept = append(kept, segment)
		}
	}
	if directory {
		kept = append(kept, "")
	}
	return "/" + strings.Join(kept, "/"), nil
}

// TablePath spells a path from the table as NormalPath spells a request's. A value that NormalPath refuses is
// escaped byte for byte, so that it is always safe to send.
func TablePath(value string) string {
	if !strings.HasPrefix(value, "/") {
		value = "/" + value
	}
	if path, err := NormalPath(value); err == nil {
		return path
	}
	path, _ := normalEscapes(strings.ReplaceAll(value, "%", "%25")) // Every escape is now well formed.
	return path
}

// isPlain recognises most paths that are normal already, without allocating.
func isPlain(path string) bool {
	for i := 1; i < len(path); i++ {
		c := path[i]
		if !isPathByte(c) || path[i-1] == '/' && (c == '/' || c == '.') {
			return false
		}
	}
	return true
}

func normalEscapes(path string) (string, error) {
	const hex = "0123456789ABCDEF"
	normal := make([]byte, 0, len(path))
	for i := 0; i < len(path); i++ {
		c, literal := path[i], isPathByte(path[i])
		if c == '%' {
			if i+2 >= len(path) {
				return "", errBadEscape
			}
			code, err := strconv.ParseUint(path[i+1:i+3], 16, 8)
			if err != nil {
				return "", errBadEscape
			}
			c, literal = byte(code), isUnreserved(byte(code))
			i += 2
		}
		if literal {
			normal = append(normal, c)
		} else {
			normal = append(normal, '%', hex[c>>4], hex[c&0xf])
		}
	}
	return string(normal), nil
}

var hiddenSeparators = strings.NewReplacer("%2F", "/", "%5C", "/", "%3B", ";")

func hidesParent(segment string) bool {
	if !strings.Contains(segment, "..") {
		return false
	}
	for part := range strings.SplitSeq(hiddenSeparators.Replace(segment), "/") {
		if name, _, _ := strings.Cut(part, ";"); name == ".." {
			return true
		}
	}
	return false
}

func isUnreserved(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' ||
		c == '-' || c == '.' || c == '_' || c == '~'
}

// isPathByte reports whether c may stand unescaped. RFC 3986 excludes the brackets, but browsers send them.
func isPathByte(c byte) bool {
	return c == '/' || isUnreserved(c) || strings.IndexByte("!$&'()*+,;=:@[]", c) >= 0
}
