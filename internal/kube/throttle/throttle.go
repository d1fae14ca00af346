// Package throttle limits a process's requests to its cluster, in a way that can
// be changed while it runs.
//
// Each client has a token bucket of its own, sized by flags, as client-go would
// give it. While an [Override] is set, they all draw from its bucket instead.
package throttle

import (
	"cmp"
	"context"
	"sync/atomic"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"
)

// A Rate is the size of a token bucket.
type Rate struct {
	QPS   float32
	Burst int
}

// An Override is one bucket that can stand in for those of many clients.
type Override struct {
	current atomic.Pointer[setting]
}

// A setting is the state of an Override between two changes.
type setting struct {
	rate   Rate
	bucket flowcontrol.RateLimiter // nil if nothing is overridden
	// valid ends with the next change.
	valid      context.Context
	invalidate context.CancelFunc
}

// NewOverride returns an Override that is not set.
func NewOverride() *Override {
	o := new(Override)
	o.current.Store(newSetting(Rate{}))
	return o
}

func newSetting(rate Rate) *setting {
	s := &setting{rate: rate}
	if rate != (Rate{}) {
		s.bucket = flowcontrol.NewTokenBucketRateLimiter(rate.QPS, rate.Burst)
	}
	s.valid, s.invalidate = context.WithCancel(context.Background())
	return s
}

// Set puts all clients on one bucket or, for the zero Rate, back on their own.
// Requests that are waiting move too. It reports whether that was a change.
func (o *Override) Set(rate Rate) bool {
	if o.current.Load().rate == rate { // A new bucket would be full again.
		return false
	}
	o.current.Swap(newSetting(rate)).invalidate()
	return true
}

// Limiter returns the limiter for one client, with a bucket as config's QPS and
// Burst describe it.
func (o *Override) Limiter(config *rest.Config) flowcontrol.RateLimiter {
	return &limiter{override: o, own: newBucket(config)}
}

// Limit returns a copy of config whose clients share one [Override.Limiter].
func (o *Override) Limit(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.RateLimiter = o.Limiter(config)
	return config
}

// Apart returns a copy of config with a new bucket, so that its clients do not
// queue behind the others. An Override that applies to config applies to the copy.
func Apart(config *rest.Config) *rest.Config {
	if l, ok := config.RateLimiter.(*limiter); ok {
		return l.override.Limit(config)
	}
	config = rest.CopyConfig(config)
	if config.RateLimiter == nil {
		config.RateLimiter = newBucket(config)
	}
	return config
}

// Exempt returns a copy of config that has no limit.
func Exempt(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.RateLimiter, config.QPS = nil, -1
	return config
}

func newBucket(config *rest.Config) flowcontrol.RateLimiter {
	if config.QPS < 0 {
		return flowcontrol.NewFakeAlwaysRateLimiter()
	}
	return flowcontrol.NewTokenBucketRateLimiter(cmp.Or(config.QPS, rest.DefaultQPS), cmp.Or(config.Burst, rest.DefaultBurst))
}

type limiter struct {
	override *Override
	own      flowcontrol.RateLimiter
}

func (l *limiter) bucket(s *setting) flowcontrol.RateLimiter { return cmp.Or(s.bucket, l.own) }

func (l *limiter) TryAccept() bool { return l.bucket(l.override.current.Load()).TryAccept() }
func (l *limiter) QPS() float32    { return l.bucket(l.override.current.Load()).QPS() }
func (l *limiter) Accept()         { _ = l.Wait(context.Background()) }
func (l *limiter) Stop()           {}

// Wait queues again whenever the setting changes. Otherwise a backlog from a low
// limit would go on draining at that rate, long after it had been raised.
func (l *limiter) Wait(ctx context.Context) error {
	for ctx.Err() == nil {
		s := l.override.current.Load()
		if l.bucket(s).TryAccept() {
			return nil
		}
		queued, leave := context.WithCancel(ctx)
		forget := context.AfterFunc(s.valid, leave)
		err := l.bucket(s).Wait(queued)
		forget()
		leave()
		if err == nil || s.valid.Err() == nil {
			return err
		}
	}
	return ctx.Err()
}
