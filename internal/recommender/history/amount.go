package history

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

// A decimal is digits × 10^exponent. A float would put 0.0005 cores, or 1.0005, on
// the wrong side of half a millicore, and resource.Quantity always rounds up.
type decimal struct {
	digits   uint64
	exponent int
}

var (
	errNotNumber = errors.New("is not a number")
	errRounded   = errors.New("was rounded by a spreadsheet; format the column as a number and export it again")
	errComma     = errors.New("may have a decimal comma or a thousands separator; write it with a decimal point and no separator")
	errPoint     = errors.New("may have a decimal point or a thousands separator; write a whole number, in a smaller unit if need be")
)

// parseDecimal reads digits with an optional point and exponent.
func parseDecimal(text string) (decimal, error) {
	var (
		d     decimal
		count int
		point bool
	)
	for i := range len(text) {
		switch c := text[i]; {
		case '0' <= c && c <= '9':
			count++
			if d.digits < 1e18 {
				d.digits = 10*d.digits + uint64(c-'0')
			} else {
				d.exponent++ // The twentieth digit decides no rounding.
			}
			if point {
				d.exponent--
			}
		case c == '.' && !point:
			point = true
		case (c == 'e' || c == 'E') && count > 0:
			exponent, err := strconv.ParseInt(text[i+1:], 10, 16)
			if err != nil {
				return d, errNotNumber
			}
			d.exponent += int(exponent)
			// A spreadsheet exports what it shows, which is six digits at most.
			if strings.HasPrefix(text[i:], "E+") && count <= 6 && d.exponent > 0 {
				return d, errRounded
			}
			return d, nil
		default:
			return d, errNotNumber
		}
	}
	if count == 0 {
		return d, errNotNumber
	}
	return d, nil
}

// A unit is factor × 10^exponent.
type unit struct {
	factor   uint64
	exponent int
}

// times returns the nearest whole number to d × u, or math.MaxInt64 if that is less.
func (d decimal) times(u unit) int64 {
	exponent, divisor := d.exponent+u.exponent, uint64(1)
	for ; exponent < -19; exponent++ {
		d.digits /= 10
	}
	for ; exponent < 0; exponent++ {
		divisor *= 10
	}
	high, low := bits.Mul64(d.digits, u.factor)
	for ; exponent > 0 && high == 0; exponent-- {
		high, low = bits.Mul64(low, 10)
	}
	if high >= divisor {
		return math.MaxInt64
	}
	n, rest := bits.Div64(high, low, divisor)
	if n < math.MaxInt64 && rest >= divisor-rest {
		n++
	}
	return int64(min(n, math.MaxInt64))
}

var (
	// In millicores.
	cpuUnits = map[string]unit{"": {1, 3}, "core": {1, 3}, "cores": {1, 3}, "m": {1, 0}, "u": {1, -3}, "n": {1, -6}}
	// In bytes.
	memoryUnits = map[string]unit{
		"": {1, 0}, "B": {1, 0}, "bytes": {1, 0}, "m": {1, -3},
		"k": {1, 3}, "M": {1, 6}, "G": {1, 9}, "T": {1, 12},
		"kB": {1, 3}, "MB": {1, 6}, "GB": {1, 9}, "TB": {1, 12},
		"Ki": {1 << 10, 0}, "Mi": {1 << 20, 0}, "Gi": {1 << 30, 0}, "Ti": {1 << 40, 0},
		"KiB": {1 << 10, 0}, "MiB": {1 << 20, 0}, "GiB": {1 << 30, 0}, "TiB": {1 << 40, 0},
	}
)

// A notation is how a file writes the amounts of a column.
type notation struct {
	// unit is that of a number without one. If it is empty, every number but 0 needs its own.
	unit string
	// With decimalComma, 1,250 cores are one and a quarter, and 1.024Mi may be a GiB.
	decimalComma bool
}

// parse returns the number in a cell, and its unit.
func (n notation) parse(cell string, c column) (decimal, string, error) {
	number, own := cutUnit(cell)
	suffix := cmp.Or(own, n.unit)
	// Nobody has a thousand cores, and a fraction of a byte is refused later.
	cores := own == "" && suffix == "cores"
	if n.decimalComma && !cores && (own != "" || suffix != "bytes") && onePoint.MatchString(number) {
		return decimal{}, "", errPoint
	}
	d, err := parseNumber(number, n.decimalComma && cores)
	if err == nil && suffix == "" && d.digits != 0 {
		err = fmt.Errorf("has no unit, and neither has its column; name that %s", unitExamples[c])
	}
	return d, suffix, err
}

// parseCPU returns millicores.
func parseCPU(cell string, n notation) (int32, error) {
	if absent(cell) {
		return sizing.Missing, nil
	}
	d, suffix, err := n.parse(cell, cpuColumn)
	if err != nil {
		return 0, err
	}
	u, ok := cpuUnits[suffix]
	if !ok {
		return 0, errors.New("has an unknown unit; write cores, as in 0.25, or millicores, as in 250m")
	}
	millicores := d.times(u)
	if millicores > sizing.MostCPU {
		return 0, errors.New("is over the limit of 16,777 cores")
	}
	return int32(millicores), nil
}

// parseMemory returns bytes.
func parseMemory(cell string, n notation) (int64, error) {
	if absent(cell) {
		return sizing.Missing, nil
	}
	d, suffix, err := n.parse(cell, memoryColumn)
	if err != nil {
		return 0, err
	}
	u, ok := memoryUnits[suffix]
	if !ok {
		return 0, errors.New("has an unknown unit; write bytes, or a quantity such as 512Mi or 2G")
	}
	bytes := d.times(u)
	switch {
	case bytes > sizing.MostMemory:
		return 0, errors.New("is over the limit of 256 TiB")
	case d.digits == 0:
	// Kubernetes itself writes 1.2Gi as 1288490188800m.
	case suffix == "m" && bytes < 1<<20:
		return 0, errors.New("is in thousandths of a byte; megabytes are M or Mi")
	// A mean may have a fraction, but 1.5 and 262.144 are not meant as bytes.
	case u == memoryUnits[""] && bytes < 1000 && (d.exponent < -1 || d.exponent == -1 && d.digits%10 != 0):
		return 0, errors.New("is not a whole number of bytes; add its unit, as in 1.5Gi, or remove the thousands separator")
	}
	return bytes, nil
}

// absent reports whether a cell is one of the ways in which exports say "no value".
// Infinity is what a query gives for a division by zero.
func absent(cell string) bool {
	if cell != "" && '0' <= cell[0] && cell[0] <= '9' {
		return false
	}
	switch strings.ToLower(cell) {
	case "", "-", "nan", "na", "n/a", "#n/a", "null", "none", "undefined", `\n`,
		"inf", "+inf", "-inf", "infinity", "+infinity", "-infinity", "∞", "+∞", "-∞":
		return true
	}
	return false
}

func cutUnit(cell string) (number, suffix string) {
	number = strings.TrimRightFunc(cell, unicode.IsLetter)
	return strings.TrimSpace(number), cell[len(number):]
}

var (
	oneComma     = regexp.MustCompile(`^[1-9]\d{0,2},\d{3}$`)
	onePoint     = regexp.MustCompile(`^[1-9]\d{0,2}\.\d{3}$`)
	commaGroups  = regexp.MustCompile(`^[1-9]\d{0,2}(,\d{3})+(\.\d+)?$`)
	pointGroups  = regexp.MustCompile(`^[1-9]\d{0,2}(\.\d{3})+(,\d+)?$`)
	spacedGroups = regexp.MustCompile(`^[1-9]\d{0,2}([\pZ'’]\d{3})+([.,]\d+)?$`)
	spacing      = regexp.MustCompile(`[\pZ'’]`)
)

// parseNumber is parseDecimal for numbers as any country writes them.
func parseNumber(text string, decimalComma bool) (decimal, error) {
	if d, err := parseDecimal(text); !errors.Is(err, errNotNumber) {
		return d, err
	}
	switch {
	case strings.HasPrefix(text, "-"):
		return decimal{}, errors.New("is negative; leave the cell empty if there is no value")
	case oneComma.MatchString(text):
		if !decimalComma {
			return decimal{}, errComma
		}
	case commaGroups.MatchString(text):
		text = strings.ReplaceAll(text, ",", "")
	case pointGroups.MatchString(text):
		text = strings.ReplaceAll(text, ".", "")
	case spacedGroups.MatchString(text):
		text = spacing.ReplaceAllString(text, "")
	}
	return parseDecimal(strings.Replace(text, ",", ".", 1))
}
