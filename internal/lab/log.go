package lab

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"
)

// LogDir returns the directory that holds NAME.log for each process and logger.
func (l *Lab) LogDir() string { return filepath.Join(l.dir, "logs") }

// Logger returns a log for a part of the lab that runs in this process.
func (l *Lab) Logger(name string) (klog.Logger, error) {
	file, err := l.openLog(name)
	if err != nil {
		return klog.Logger{}, err
	}
	l.OnClose(func() { file.Close() })
	return textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(file))), nil
}

// GoLogged is Go with the Logger of this name in f's context.
func (l *Lab) GoLogged(name string, f func(context.Context)) error {
	log, err := l.Logger(name)
	if err != nil {
		return err
	}
	return l.Go(func(ctx context.Context) { f(klog.NewContext(ctx, log)) })
}

// openLog appends, so that a process that is started again continues its log.
func (l *Lab) openLog(name string) (*os.File, error) {
	return os.OpenFile(filepath.Join(l.LogDir(), name+".log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}

// Tail returns the last lines of a log, or why they cannot be read.
func Tail(path string, lines int) string {
	const window = 64 << 10
	file, err := os.Open(path)
	if err != nil {
		return err.Error()
	}
	defer file.Close()
	// The seek fails on a shorter file, which is then read from its start.
	_, _ = file.Seek(-window, io.SeekEnd)
	data, err := io.ReadAll(file)
	if err != nil {
		return err.Error()
	}
	all := strings.Split(strings.TrimRight(string(data), "\n"), "\n")
	return strings.Join(all[max(0, len(all)-lines):], "\n")
}
