package accesslog

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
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

func TestQueueHoldsLittleOfAClientsText(t *testing.T) {
	log := New(nil)
	log.Add(&Entry{UserAgent: strings.Repeat("x", 64<<10)})
	if n := len((<-log.queue).UserAgent); n != maxText {
		t.Errorf("%d bytes were queued, want %d", n, maxText)
	}
}

// Only standard output is fatal, so the test runs itself with a broken one.
func TestReaderThatLeavesCostsLinesAndNotTheProcess(t *testing.T) {
	const child = "ACCESSLOG_TEST_CHILD"
	if os.Getenv(child) != "" {
		log := New(os.Stdout)
		log.Add(&Entry{})
		log.Close()
		log.Run()
		os.Exit(10 + int(log.Dropped()))
	}

	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	reader.Close()
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env, cmd.Stdout = append(os.Environ(), child+"=1"), writer
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != 11 {
		t.Errorf("the process ended with %v, want exit status 11 for one dropped line", err)
	}
}

func FuzzTextStaysText(f *testing.F) {
	for _, seed := range []string{"\"}\n{\"", "\x1b[2J\x7f\u009b", "\u202e\U0001F600", "\xff", strings.Repeat("é", maxText)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		entry := &Entry{UserAgent: text, Status: 200}
		entry.cut()
		line, err := entry.line()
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
