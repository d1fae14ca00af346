package graph

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// maxMessage keeps a message that quotes a user's text within what the API server
// takes. A status that it refused would say nothing at all.
const maxMessage = 1024

// A problem is why a condition is false. Nil means that there is none.
type problem struct{ reason, message string }

func newProblem[R ~string](reason R, format string, args ...any) *problem {
	message := fmt.Sprintf(format, args...)
	if len(message) > maxMessage {
		message = strings.ToValidUTF8(message[:maxMessage], "") + "..."
	}
	return &problem{string(reason), message}
}

// condition is false with the problem's reason, and otherwise true with its own
// type as the reason, by the Gateway API's convention.
func condition[T ~string](conditionType T, generation int64, p *problem) metav1.Condition {
	c := metav1.Condition{Type: string(conditionType), ObservedGeneration: generation, Status: metav1.ConditionTrue, Reason: string(conditionType)}
	if p != nil {
		c.Status, c.Reason, c.Message = metav1.ConditionFalse, p.reason, p.message
	}
	return c
}

// warning is a condition that is true because of a problem.
func warning[T ~string](conditionType T, generation int64, p *problem) metav1.Condition {
	c := condition(conditionType, generation, p)
	c.Status = metav1.ConditionTrue
	return c
}

// hasConditions reports whether have says all that want does. Transition times are ignored.
func hasConditions(have, want []metav1.Condition) bool {
	return !slices.ContainsFunc(want, func(w metav1.Condition) bool {
		h := meta.FindStatusCondition(have, w.Type)
		return h == nil || h.Status != w.Status || h.Reason != w.Reason || h.Message != w.Message ||
			h.ObservedGeneration != w.ObservedGeneration
	})
}

// withTransitionTimes returns want with times of transition: those in have, where the status
// is the same, and otherwise now.
func withTransitionTimes(have, want []metav1.Condition, now metav1.Time) []metav1.Condition {
	want = slices.Clone(want)
	for i := range want {
		want[i].LastTransitionTime = now
		if h := meta.FindStatusCondition(have, want[i].Type); h != nil && h.Status == want[i].Status {
			want[i].LastTransitionTime = h.LastTransitionTime
		}
	}
	return want
}

// merged is like withTransitionTimes for a list that others write to as well: their conditions
// stay, and so does the order. Those of the transient types go unless they are wanted.
func merged(have, want []metav1.Condition, now metav1.Time, transient ...string) []metav1.Condition {
	all := slices.DeleteFunc(slices.Clone(have), func(c metav1.Condition) bool {
		return slices.Contains(transient, c.Type) && meta.FindStatusCondition(want, c.Type) == nil
	})
	for _, c := range withTransitionTimes(have, want, now) {
		meta.SetStatusCondition(&all, c)
	}
	return all
}
