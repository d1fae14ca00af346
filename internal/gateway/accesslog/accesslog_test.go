package accesslog

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestSlowWriterCostsLinesAndNotTime(t *testing.T) {
	var out bytes.Buffer
	log := New(&out)
	for range queueLength + 3 {
		log.Add(&Entry{})
	}
	log.Close()
	log.Run()
	if lines := strings.Count(out.String(), "\n"); lines != queueLength || log.Dropped() != 3 {
		t.Errorf("%d lines were written and %d dropped, want %d and 3", lines, log.Dropped(), queueLength)
	}
}

func FuzzTextStaysText(f *testing.F) {
	for _, seed := range []string{"\"}\n{\"", "\x1b[2J\x7f\u009b", "\u202e\U0001F600", "\xff", strings.Repeat("é", maxText)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		line, err := (&Entry{UserAgent: text, Status: 200}).line()
		if err != nil {
			t.Fatal(err)
		}
		if i := bytes.IndexFunc(line, func(r rune) bool { return r < ' ' || r > '~' }); i != len(line)-1 {
			t.Errorf("%q is not one printable line", line)
		}
		var read Entry
		if err := json.Unmarshal(line, &read); err != nil || read.Status != 200 {
			t.Fatalf("%q reads as %+v, %v", line, read, err)
		}
		if want := text[:min(len(text), maxText)]; utf8.ValidString(want) && read.UserAgent != want {
			t.Errorf("%q reads as %q", want, read.UserAgent)
		}
	})
}
