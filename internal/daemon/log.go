package daemon

import (
	"github.com/go-logr/logr"
	uberzap "go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"

	"github.com/holdfast-k8s/holdfast/internal/daemon/tuning"
)

// logger also takes over client-go's output. The tuning.Log changes its level.
func (f *Flags) logger() (logr.Logger, tuning.Log) {
	level, given := f.log.Level.(uberzap.AtomicLevel)
	if !given {
		if level = uberzap.NewAtomicLevelAt(zapcore.InfoLevel); f.log.Development {
			level.SetLevel(zapcore.DebugLevel)
		}
	}
	log := zap.New(zap.UseFlagOptions(&f.log), zap.Level(level))
	klog.SetLoggerWithOptions(log, klog.ContextualLogger(true))
	return log, tuning.Log{Default: tuning.Verbosity(-level.Level()), Set: func(v tuning.Verbosity) error {
		level.SetLevel(zapcore.Level(-v))
		return nil
	}}
}
