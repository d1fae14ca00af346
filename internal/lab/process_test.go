package lab

import (
	"context"
	"errors"
	"os/exec"
	"strings"
	"testing"
)

func newLab(t *testing.T) *Lab {
	t.Helper()
	l, err := New("unused", t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(l.Close)
	return l
}

func TestAwaitGivesUpWithTheLogOfAProcessThatExited(t *testing.T) {
	p, err := newLab(t).Start("failing", "sh", "-c", "echo no such flag >&2; exit 3")
	if err != nil {
		t.Fatal(err)
	}
	err = p.Await(t.Context(), "it to serve", func(context.Context) error { return errors.New("refused") })
	for _, want := range []string{"it to serve", "refused", "no such flag"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Await: %v, want it to mention %q", err, want)
		}
	}
	if exit, ok := errors.AsType[*exec.ExitError](p.Wait(t.Context())); !ok || exit.ExitCode() != 3 {
		t.Errorf("Wait: %v, want exit status 3", exit)
	}
}

func TestCloseKillsProcessesAndStartsNoMore(t *testing.T) {
	l := newLab(t)
	p, err := l.Start("sleeper", "sleep", "3600")
	if err != nil {
		t.Fatal(err)
	}
	if _, exited := p.ExitedAt(); exited {
		t.Fatal("the process exited by itself")
	}
	l.Close()
	if _, exited := p.ExitedAt(); !exited {
		t.Error("the process outlived Close")
	}
	if _, err := l.Start("late", "sleep", "3600"); !errors.Is(err, ErrClosed) {
		t.Errorf("Start after Close: %v, want %v", err, ErrClosed)
	}
}
