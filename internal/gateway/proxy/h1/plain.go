package h1

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/textproto"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/message"
)

// Most heads are plain: they have arrived whole, are HTTP/1.1 to the letter, and have at most a Content-Length for their
// framing. Those are read here, into memory that is used again. Nothing is refused here: any other head is left unread,
// for net/http. The fuzz tests hold this file to net/http's results.

// plainHead has the fields that concern framing apart from the others.
type plainHead struct {
	startLine string
	host      string
	length    int64 // negative if there is none
	size      int
}

// plainReader reads one head after another into the same memory. The zero plainReader is ready for use.
type plainReader struct {
	header  http.Header
	values  []string
	url     url.URL
	request http.Request
}

// peek fills in the header, also if it then finds that the head is not plain.
func (p *plainReader) peek(from *bufio.Reader) (head plainHead, ok bool) {
	buffered := peekBuffered(from)
	end := bytes.Index(buffered, []byte("\r\n\r\n"))
	if end < 0 {
		return head, false
	}
	if clear(p.header); p.header == nil {
		p.header = http.Header{}
	}
	p.values, head.size, head.length = p.values[:0], end+4, -1

	var text string // All names and values are parts of this one string.
	for head.startLine, text, ok = cutLine(string(buffered[:end+2])); ok && text != ""; {
		var line string
		line, text, ok = cutLine(text)
		name, value, valid := cutField(line)
		if ok = ok && valid && head.note(name, value); ok && name != "Host" {
			p.add(name, value)
		}
	}
	return head, ok
}

func (p *plainReader) add(name, value string) {
	if earlier := p.header[name]; earlier != nil {
		p.header[name] = append(earlier, value)
		return
	}
	p.values = append(p.values, value)
	p.header[name] = slices.Clip(p.values[len(p.values)-1:])
}

// cutLine accepts only a line that ends in CRLF, and has no control character but tabs.
func cutLine(text string) (line, rest string, ok bool) {
	for i := range len(text) {
		if c := text[i]; c < ' ' && c != '\t' || c == 0x7f {
			rest, ok = strings.CutPrefix(text[i:], "\r\n")
			return text[:i], rest, ok
		}
	}
	return "", "", false
}

func cutField(line string) (name, value string, ok bool) {
	canonical, upper := true, true
	for i := range len(line) {
		switch c := line[i]; {
		case c == ':' && i > 0:
			if name = line[:i]; !canonical {
				name = http.CanonicalHeaderKey(name)
			}
			return name, textproto.TrimString(line[i+1:]), true
		case !httpguts.IsTokenRune(rune(c)):
			return "", "", false
		case upper && 'a' <= c && c <= 'z', !upper && 'A' <= c && c <= 'Z':
			canonical = false
		}
		upper = line[i] == '-'
	}
	return "", "", false
}

// note reports whether a field is plain.
func (h *plainHead) note(name, value string) bool {
	switch name {
	case "Host":
		first := h.host == ""
		h.host = value
		return first && value != ""
	case "Content-Length":
		length, err := strconv.ParseUint(value, 10, 63)
		first := h.length < 0
		h.length = int64(length)
		return first && err == nil
	case "Connection":
		return value == "keep-alive" || value == "Keep-Alive"
	case "Transfer-Encoding", "Trailer", "Pragma":
		return false
	}
	return true
}

// readRequest returns nil unless the request is plain.
func (p *plainReader) readRequest(from *bufio.Reader) *http.Request {
	head, ok := p.peek(from)
	if !ok || head.host == "" || !httpguts.ValidHostHeader(head.host) {
		return nil
	}
	method, rest, _ := strings.Cut(head.startLine, " ")
	target, version, _ := strings.Cut(rest, " ")
	if version != "HTTP/1.1" || !httpguts.ValidHeaderFieldName(method) || method == http.MethodConnect || !strings.HasPrefix(target, "/") {
		return nil
	}
	parsed, err := p.parseTarget(target)
	if err != nil {
		return nil
	}
	r := &p.request
	*r = http.Request{
		Method: method, RequestURI: target, URL: parsed, Proto: version, ProtoMajor: 1, ProtoMinor: 1,
		Host: head.host, Header: p.header, ContentLength: max(head.length, 0), Body: http.NoBody,
	}
	if head.length > 0 {
		r.Body = io.NopCloser(&sizedBody{from, head.length})
	}
	_, _ = from.Discard(head.size) // It is buffered.
	return r
}

func (p *plainReader) parseTarget(target string) (*url.URL, error) {
	for i := range len(target) {
		if c := target[i]; c != '-' && c != '_' && (c < '.' || c > '9') && (c|0x20 < 'a' || c|0x20 > 'z') {
			return url.ParseRequestURI(target)
		}
	}
	p.url = url.URL{Path: target} // It has only letters, digits and "-_./".
	return &p.url, nil
}

// readResponse reads a final response that has a body of known length, to a request other than HEAD.
func (p *plainReader) readResponse(from *bufio.Reader) (message.Head, bool) {
	head, ok := p.peek(from)
	rest, modern := strings.CutPrefix(head.startLine, "HTTP/1.1 ")
	code, _, _ := strings.Cut(rest, " ")
	status, err := strconv.Atoi(code)
	if !ok || !modern || head.length < 0 || head.host != "" ||
		err != nil || len(code) != 3 || status < http.StatusOK || !message.HasBody(http.MethodGet, status) {
		return message.Head{}, false
	}
	_, _ = from.Discard(head.size) // It is buffered.
	return message.Head{Status: status, Header: p.header, Length: head.length}, true
}

// sizedBody returns its end together with its last bytes.
type sizedBody struct {
	from *bufio.Reader
	left int64
}

func (b *sizedBody) Read(p []byte) (n int, err error) {
	if b.left > 0 {
		n, err = b.from.Read(p[:min(int64(len(p)), b.left)])
	}
	switch b.left -= int64(n); {
	case b.left == 0:
		return n, io.EOF
	case errors.Is(err, io.EOF):
		return n, io.ErrUnexpectedEOF
	default:
		return n, err
	}
}
