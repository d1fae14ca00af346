package cli

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestASlowContextHidesNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, takes := time.Now(), map[string]time.Duration{"a": time.Minute, "b": time.Second, "c": 0}
		var got []string
		inParallel([]string{"a", "b", "c"}, func(name string) (string, error) {
			time.Sleep(takes[name])
			return name, nil
		}, func(answers []answer[string]) {
			for _, a := range answers {
				got = append(got, fmt.Sprint(a.value, " at ", time.Since(began)))
			}
		})
		if want := []string{"b at 2s", "c at 2s", "a at 1m0s"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestOnlyYesConfirms(t *testing.T) {
	for typed, want := range map[string]bool{"y\n": true, "YES\n": true, "\n": false, "no\n": false, "": false} {
		c, warned := &console{answers: bufio.NewReader(strings.NewReader(typed))}, false
		if got := c.confirm(t.Context(), io.Discard, func() { warned = true }); got != want || !warned {
			t.Errorf("%q: got %v, and warned is %v", typed, got, warned)
		}
	}
}

func TestANameStaysTextInMarkdown(t *testing.T) {
	for name, want := range map[string]string{
		"[a](http://b) @c": "`[a](http://b) @c`",
		"`<img>``":         "``` `<img>`` ```",
		"a\n\n# b":         "`a  # b`",
		"":                 "` `",
	} {
		if got := codeSpan(name); got != want {
			t.Errorf("%q: got %q, want %q", name, got, want)
		}
	}
}

func TestLongDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{"1d": 24 * time.Hour, "1d12h": 36 * time.Hour, "1.5h": 90 * time.Minute, "1": 0, "d": 0, "999999999d": 0} {
		var d longDuration
		if err := d.Set(text); time.Duration(d) != want || (err != nil) != (want == 0) {
			t.Errorf("%s: got %v, %v", text, time.Duration(d), err)
		}
	}
}
