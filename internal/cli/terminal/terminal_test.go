package terminal

import (
	"strings"
	"testing"
)

func TestTable(t *testing.T) {
	var out strings.Builder
	var table Table
	for _, rows := range [][][]string{
		{{"NAME", "NOTE"}, {"größer", "a\nb\tc\r"}},
		{{"x", "\x1b[2J \u009b \u202e \x7f \xff"}, {"y", ""}},
	} {
		if err := table.Print(&out, rows); err != nil {
			t.Fatal(err)
		}
	}
	if want := "NAME     NOTE\ngrößer   a b c\nx        �[2J � � � �\ny\n"; out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
}
