package history

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxRowBytes = 1 << 20

var errLongRow = errors.New("a row is over the limit of 1 MiB; is a closing quote missing, or is this no CSV?")

// A text is a file's content, unpacked, in UTF-8 and with LF for every line end.
type text struct {
	source  io.Reader
	gzipped bool
	afterCR bool
	// sinceRow counts the bytes read since the caller last set it to zero.
	sinceRow int
}

func newText(r io.Reader) (*text, error) {
	buffered := bufio.NewReader(r)
	magic, _ := buffered.Peek(4) // An error comes again with the next read.
	t := &text{source: buffered, gzipped: bytes.HasPrefix(magic, []byte("\x1f\x8b"))}
	if bytes.Equal(magic, []byte("PK\x03\x04")) {
		return nil, errors.New("this is a workbook or a zip archive; export it as CSV")
	}
	if t.gzipped {
		var err error
		if t.source, err = gzip.NewReader(buffered); err != nil {
			return nil, damaged(err)
		}
	}
	t.source = transform.NewReader(t.source, unicode.BOMOverride(transform.Nop))
	return t, nil
}

func damaged(err error) error { return fmt.Errorf("the gzip data is cut short or damaged: %w", err) }

func (t *text) Read(p []byte) (int, error) {
	if t.sinceRow > maxRowBytes {
		return 0, errLongRow
	}
	n, err := t.source.Read(p)
	t.sinceRow += n
	if t.gzipped && err != nil && !errors.Is(err, io.EOF) {
		err = damaged(err)
	}
	kept := p[:0]
	for _, c := range p[:n] {
		if c == '\r' {
			kept = append(kept, '\n')
		} else if c != '\n' || !t.afterCR {
			kept = append(kept, c)
		}
		t.afterCR = c == '\r'
	}
	return len(kept), err
}
