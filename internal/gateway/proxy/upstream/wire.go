package upstream

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httputil"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

var errBrokenStream = errors.New("the request's body broke off")

// ValidLine reports whether a method, a target and a host can be sent without changing the meaning of a request's
// first lines. HTTP/2 can carry some that cannot.
func ValidLine(method, target, host string) bool {
	return httpguts.ValidHeaderFieldName(method) && httpguts.ValidHostHeader(host) && target != "" &&
		!strings.ContainsFunc(target, func(r rune) bool { return r <= ' ' || r == 0x7f })
}

// writeHead derives the framing from the body that will really be sent, never from the headers. It leaves errors to
// the writer, which keeps the first for Flush.
func writeHead(w *bufio.Writer, r *Request) {
	write(w, r.Method, " ", r.Target, " HTTP/1.1\r\nHost: ", r.Host, "\r\n")
	writeFields(w, r.Header)
	switch {
	case r.Stream != nil && r.StreamLength < 0:
		write(w, "Transfer-Encoding: chunked\r\n")
		if len(r.Trailer) > 0 {
			writeField(w, "Trailer", strings.Join(slices.Sorted(maps.Keys(r.Trailer)), ", "))
		}
	case r.Stream != nil:
		writeField(w, "Content-Length", strconv.FormatInt(r.StreamLength, 10))
	case len(r.Body) > 0, r.Method == http.MethodPost, r.Method == http.MethodPut, r.Method == http.MethodPatch:
		writeField(w, "Content-Length", strconv.Itoa(len(r.Body)))
	}
	write(w, "\r\n")
}

func writeFields(w *bufio.Writer, fields http.Header) {
	for name, values := range fields {
		switch name {
		case "Host", "Content-Length", "Transfer-Encoding", "Trailer":
			continue
		}
		for _, value := range values {
			writeField(w, name, value)
		}
	}
}

func writeField(w *bufio.Writer, name, value string) {
	if httpguts.ValidHeaderFieldName(name) && httpguts.ValidHeaderFieldValue(value) {
		write(w, name, ": ", value, "\r\n")
	}
}

func write(w *bufio.Writer, parts ...string) {
	for _, part := range parts {
		_, _ = w.WriteString(part) // Flush reports it.
	}
}

// writeStream sends each part of a body as it arrives.
func writeStream(w *bufio.Writer, r *Request) error {
	chunked := r.StreamLength < 0
	var (
		source io.Reader = r.Stream
		sink   io.Writer = w
		sent   int64
	)
	if chunked {
		sink = httputil.NewChunkedWriter(w)
	} else {
		source = io.LimitReader(source, r.StreamLength)
	}

	buffer := make([]byte, 32<<10)
	for ended := false; !ended; {
		if err := w.Flush(); err != nil {
			return err
		}
		n, err := source.Read(buffer)
		if ended = errors.Is(err, io.EOF); err != nil && !ended {
			return fmt.Errorf("%w: %w", errBrokenStream, err)
		}
		if _, err := sink.Write(buffer[:n]); err != nil {
			return err
		}
		sent += int64(n)
	}

	if chunked {
		write(w, "0\r\n")
		writeFields(w, r.Trailer)
		write(w, "\r\n")
	} else if sent < r.StreamLength {
		return errBrokenStream
	}
	return w.Flush()
}
