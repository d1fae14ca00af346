package controllermanager

import (
	"errors"
	"strconv"

	"k8s.io/component-base/logs"
	logsapi "k8s.io/component-base/logs/api/v1"

	"github.com/holdfast-k8s/holdfast/internal/daemon/tuning"
)

// tunedLog changes the verbosity as upstream's /debug/flags/v does, in either format.
func tunedLog(flags *logsapi.LoggingConfiguration) tuning.Log {
	return tuning.Log{Default: tuning.Verbosity(flags.Verbosity), Set: func(v tuning.Verbosity) error {
		if v < 0 {
			return errors.New("cannot be error: the controller manager's lowest level is info")
		}
		_, err := logs.GlogSetter(strconv.Itoa(int(v)))
		return err
	}}
}
