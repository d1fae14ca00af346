// Package accesslog writes a line of JSON for a request or a connection, without ever making traffic wait.
package accesslog

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
	"unicode/utf16"
)

const (
	queueLength = 4096
	// maxText is how many bytes of a client's text a field keeps.
	maxText = 1024
)

// Entry is one line. A relayed connection has no method, path or status.
type Entry struct {
	Time      time.Time `json:"time"`
	Client    string    `json:"client"`
	Listener  string    `json:"listener"`
	Route     string    `json:"route"`
	Backend   string    `json:"backend"`
	Endpoint  string    `json:"endpoint,omitempty"`
	Protocol  string    `json:"protocol"`
	Method    string    `json:"method,omitempty"`
	Host      string    `json:"host,omitempty"`
	Path      string    `json:"path,omitempty"`
	UserAgent string    `json:"userAgent,omitempty"`
	Status    int       `json:"status,omitempty"`
	Received  int64     `json:"bytesReceived"`
	Sent      int64     `json:"bytesSent"`
	Seconds   float64   `json:"durationSeconds"`
	Failure   string    `json:"failure,omitempty"`
	Cause     string    `json:"cause,omitempty"`
	Retries   int       `json:"retries,omitempty"`
}

// Log queues entries for a writer.
type Log struct {
	out     io.Writer
	queue   chan *Entry
	dropped atomic.Uint64
}

// New returns a Log that writes to out while Run runs.
func New(out io.Writer) *Log {
	return &Log{out: out, queue: make(chan *Entry, queueLength)}
}

// Add takes over an entry. It drops the entry if the writer is too far behind.
func (l *Log) Add(e *Entry) {
	e.cut()
	select {
	case l.queue <- e:
	default:
		l.dropped.Add(1)
	}
}

// Dropped returns how many entries were not written.
func (l *Log) Dropped() uint64 { return l.dropped.Load() }

// Close makes Run return once the queue is empty. Add must not be called afterwards.
func (l *Log) Close() { close(l.queue) }

// Run writes each entry with one call to the writer, until Close.
func (l *Log) Run() {
	// Unless somebody asks for this signal, Go ends the process when the reader of its standard output has gone.
	brokenPipe := make(chan os.Signal, 1)
	signal.Notify(brokenPipe, syscall.SIGPIPE)
	defer signal.Stop(brokenPipe)

	for e := range l.queue {
		line, err := e.line()
		if err == nil {
			_, err = l.out.Write(line)
		}
		if err != nil {
			l.dropped.Add(1)
		}
	}
}

// cut copies what it keeps, since a part of a string holds on to the whole.
func (e *Entry) cut() {
	for _, text := range []*string{&e.Method, &e.Host, &e.Path, &e.UserAgent, &e.Cause} {
		*text = strings.Clone((*text)[:min(len(*text), maxText)])
	}
}

// line is printable ASCII. JSON alone would let through characters that terminals obey, or that reorder text.
func (e *Entry) line() ([]byte, error) {
	encoded, err := json.Marshal(e)
	if err != nil {
		return nil, err
	}
	line := make([]byte, 0, len(encoded)+1)
	for _, r := range string(encoded) {
		if r <= '~' {
			line = append(line, byte(r))
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			line = fmt.Appendf(line, `\u%04x`, unit)
		}
	}
	return append(line, '\n'), nil
}
