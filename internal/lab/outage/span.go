package outage

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Timings give the units of a [Span] their lengths.
type Timings struct {
	// Grace is G, the controller manager's --node-monitor-grace-period.
	Grace time.Duration
	// Renewal is R, a quarter of the duration in the nodes' Leases.
	Renewal time.Duration
	// Partial is P, the partial timeout, and also how long pods tolerate an unreachable node.
	Partial time.Duration
	// Monitor is M, the controller manager's --node-monitor-period.
	Monitor time.Duration
}

// ShortTimings are the benchmark's.
func ShortTimings() Timings {
	return Timings{Grace: 16 * time.Second, Renewal: 4 * time.Second, Partial: 32 * time.Second, Monitor: 2 * time.Second}
}

// DefaultTimings are those of Kubernetes and holdfast.
func DefaultTimings() Timings {
	return Timings{Grace: 50 * time.Second, Renewal: 10 * time.Second, Partial: 5 * time.Minute, Monitor: 5 * time.Second}
}

// A Span is a length of time such as P+2G: a multiple of each of the [Timings], and a fixed part.
type Span struct {
	P, G, R, M float64
	Fixed      time.Duration
}

// At returns its length under the timings.
func (s Span) At(t Timings) time.Duration {
	return s.Fixed + time.Duration(s.P*float64(t.Partial)+s.G*float64(t.Grace)+s.R*float64(t.Renewal)+s.M*float64(t.Monitor))
}

const unitNames = "PGRM"

// multiples is in the order of unitNames.
func (s *Span) multiples() []*float64 { return []*float64{&s.P, &s.G, &s.R, &s.M} }

func (s Span) String() string {
	var text strings.Builder
	for i, multiple := range s.multiples() {
		switch *multiple {
		case 0:
		case 1:
			fmt.Fprintf(&text, "+%c", unitNames[i])
		case -1:
			fmt.Fprintf(&text, "-%c", unitNames[i])
		default:
			fmt.Fprintf(&text, "+%s%c", strconv.FormatFloat(*multiple, 'f', -1, 64), unitNames[i])
		}
	}
	if s.Fixed != 0 || text.Len() == 0 {
		fmt.Fprintf(&text, "+%s", s.Fixed)
	}
	return strings.TrimPrefix(strings.ReplaceAll(text.String(), "+-", "-"), "+")
}

var (
	spanTerm     = regexp.MustCompile(`[+-]?[^+-]*`)
	spanMultiple = regexp.MustCompile(`^([+-]?)(\d{1,4}(?:\.\d+)?)?([` + unitNames + `])$`)
)

func parseSpan(text string) (Span, error) {
	var s Span
	for _, term := range spanTerm.FindAllString(text, -1) {
		if match := spanMultiple.FindStringSubmatch(term); match != nil {
			sign, digits, unit := match[1], match[2], match[3]
			if digits == "" {
				digits = "1"
			}
			multiple := s.multiples()[strings.Index(unitNames, unit)]
			if *multiple != 0 {
				return Span{}, fmt.Errorf("%q has %s twice", text, unit)
			}
			*multiple, _ = strconv.ParseFloat(sign+digits, 64) // the pattern admits only numbers
			continue
		}
		fixed, err := time.ParseDuration(term)
		if err != nil || s.Fixed != 0 {
			return Span{}, fmt.Errorf("%q is not a time such as 1.5R, P+2G or 30s", text)
		}
		s.Fixed = fixed
	}
	return s, nil
}
