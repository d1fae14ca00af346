package tuning

import (
	"fmt"
	"math"

	"k8s.io/utils/ptr"

	"github.com/holdfast-k8s/holdfast/api/customize/v1alpha1"
	"github.com/holdfast-k8s/holdfast/internal/kube/throttle"
)

// The range of a rate. Under it, a part could as well be stopped.
const (
	minQPS  = 0.01
	maxRate = 1_000_000
)

// readRate returns the zero Rate if the flags are to apply.
func readRate(spec *v1alpha1.RateLimit) (rate throttle.Rate, invalid []string) {
	if spec == nil {
		return rate, nil
	}
	qps, burst := ptr.Deref(spec.QPS, v1alpha1.DefaultQPS), ptr.Deref(spec.Burst, v1alpha1.DefaultBurst)
	if qps < minQPS || qps > maxRate {
		invalid = append(invalid, fmt.Sprintf("spec.rateLimit.qps must be from %v to %d, not %v", minQPS, maxRate, qps))
	}
	if burst < 1 || burst > maxRate {
		invalid = append(invalid, fmt.Sprintf("spec.rateLimit.burst must be from 1 to %d, not %d", maxRate, burst))
	}
	return throttle.Rate{QPS: float32(qps), Burst: int(burst)}, invalid
}

// readPort returns 0 if no profiles are to be served.
func readPort(spec *v1alpha1.Pprof) (port uint16, invalid []string) {
	if spec == nil {
		return 0, nil
	}
	switch spec.Support {
	case "", v1alpha1.PprofNone:
		return 0, nil // A bad port must not keep the endpoint open.
	case v1alpha1.PprofAll:
	default:
		invalid = append(invalid, fmt.Sprintf("spec.pprof.support must be %q or %q, not %.64q", v1alpha1.PprofAll, v1alpha1.PprofNone, spec.Support))
	}
	number := ptr.Deref(spec.Port, v1alpha1.DefaultPprofPort)
	if number < 1 || number > math.MaxUint16 {
		invalid = append(invalid, fmt.Sprintf("spec.pprof.port must be from 1 to %d, not %d", math.MaxUint16, number))
	}
	return uint16(number), invalid
}
