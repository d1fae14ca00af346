package report

import "testing"

func TestReport(t *testing.T) {
	r := Report{Title: "Work", Columns: []string{"Who", "Time"}}
	r.AddRow("a", "1 s")
	r.AddTarget("fast", MetIf(true))
	r.AddTarget("small", NotJudged)
	if r.Missed() {
		t.Error("Missed with no target missed")
	}
	r.AddTarget("right", MetIf(false))
	if !r.Missed() {
		t.Error("not Missed with a target missed")
	}

	const want = `### Work

| Who | Time |
| --- | --- |
| a | 1 s |

- fast: met
- small: not judged
- right: **missed**
`
	if got := r.Markdown(); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}
