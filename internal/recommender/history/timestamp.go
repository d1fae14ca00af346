package history

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

var (
	earliest = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	latest   = time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)

	errNotTime = errors.New("is neither Unix time nor RFC 3339, as in 2024-01-31T12:00:00Z")
	errEra     = errors.New("is not a time between the years 2000 and 2100")
)

// maxOffset is how long a trace may be that counts its seconds from zero.
const maxOffset = 100 * 24 * time.Hour

// parseTimestamp returns Unix nanoseconds. A time without a zone is in zone, and
// an error if that is nil.
func parseTimestamp(cell string, zone *time.Location) (int64, error) {
	if len(cell) > len(time.DateOnly) && cell[4] == '-' {
		at, err := parseDateTime(cell, zone)
		if err == nil && (at.Before(earliest) || !at.Before(latest)) {
			err = errEra
		}
		return at.UnixNano(), err
	}
	d, err := parseNumber(cell, false)
	if errors.Is(err, errRounded) {
		return 0, err
	} else if err != nil {
		return 0, errNotTime
	}
	// Seconds, milliseconds, microseconds or nanoseconds: one at most gives this century.
	for exponent := 9; exponent >= 0; exponent -= 3 {
		at := d.times(unit{1, exponent})
		if at >= earliest.UnixNano() && at < latest.UnixNano() || exponent == 9 && at <= int64(maxOffset) {
			return at, nil
		}
	}
	return 0, errEra
}

func parseDateTime(cell string, zone *time.Location) (time.Time, error) {
	if at, err := time.Parse(time.RFC3339, cell); err == nil {
		return at, nil
	}
	cell = strings.ToUpper(strings.Replace(cell, " ", "T", 1))
	for _, clock := range []string{"2006-01-02T15:04:05", "2006-01-02T15:04"} {
		// Other abbreviations than UTC do not name one offset.
		for _, offset := range []string{"Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " UTC", " -0700 MST"} {
			if at, err := time.Parse(clock+offset, cell); err == nil {
				return at, nil
			}
		}
		if at, err := time.Parse(clock, cell); err == nil && zone == nil {
			return at, errors.New("has no time zone; give one with --time-zone, as in UTC or Europe/Berlin")
		} else if err == nil {
			return inZone(at, zone)
		}
	}
	return time.Time{}, errNotTime
}

// inZone returns the one time at which a zone's clocks showed what wall shows in UTC.
// Around a change to or from summer time, time.Date would guess.
func inZone(wall time.Time, zone *time.Location) (time.Time, error) {
	var found []time.Time
	for _, near := range []time.Duration{-24 * time.Hour, 24 * time.Hour} {
		_, offset := wall.Add(near).In(zone).Zone()
		at := wall.Add(-time.Duration(offset) * time.Second)
		if _, then := at.In(zone).Zone(); then == offset {
			found = append(found, at)
		}
	}
	switch {
	case len(found) == 0:
		return wall, fmt.Errorf("was skipped by the clocks of %v; is that the file's time zone?", zone)
	case !found[0].Equal(found[len(found)-1]):
		return wall, fmt.Errorf("came twice in %v, as the clocks went back; export the times with their offsets, or in UTC", zone)
	}
	return found[0], nil
}

// likeSerialDate reports whether a time, if its seconds were days, would be a
// spreadsheet's date between the years 2000 and 2100.
func likeSerialDate(at int64) bool {
	return at >= int64(36526*time.Second) && at < int64(73051*time.Second)
}
