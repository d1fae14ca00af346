package daemon

import (
	"bytes"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/daemon/tuning"
)

func TestTheLogsLevelCanBeChanged(t *testing.T) {
	t.Cleanup(klog.ClearLogger)
	for args, want := range map[string]tuning.Verbosity{"": 0, "--zap-devel": 1, "--zap-log-level=3": 3, "--zap-log-level=error": -2} {
		var f Flags
		var out bytes.Buffer
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		f.Register(flags)
		f.log.DestWriter = &out
		if err := flags.Parse(strings.Fields(args)); err != nil {
			t.Fatal(err)
		}
		log, level := f.logger()
		if level.Default != want {
			t.Errorf("%s: the default is %d, want %d", args, level.Default, want)
		}
		for _, v := range []tuning.Verbosity{5, level.Default} {
			out.Reset()
			err := level.Set(v)
			if log.V(5).Info("A line"); err != nil || (out.Len() > 0) != (v == 5) {
				t.Errorf("%s: at %d, V(5) logged %q: %v", args, v, &out, err)
			}
		}
	}
}
