package cli

import (
	"errors"
	"time"

	"github.com/prometheus/common/model"
)

// longDuration is a flag that takes days and weeks too.
type longDuration time.Duration

func (*longDuration) Type() string { return "duration" }

func (d *longDuration) String() string {
	if *d == 0 {
		return "0" // which the help leaves out
	}
	return time.Duration(*d).String()
}

func (d *longDuration) Set(text string) error {
	if parsed, err := time.ParseDuration(text); err == nil {
		*d = longDuration(parsed)
		return nil
	}
	parsed, err := model.ParseDuration(text)
	if err != nil {
		return errors.New("must be a duration such as 30m, 1h or 2d")
	}
	*d = longDuration(parsed)
	return nil
}
