package tuning

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/holdfast-k8s/holdfast/api/customize/v1alpha1"
	"github.com/holdfast-k8s/holdfast/internal/kube/throttle"
)

func TestSpecs(t *testing.T) {
	for _, c := range []struct {
		spec    string
		rate    throttle.Rate
		port    uint16
		invalid string
	}{
		{spec: `{}`},
		{spec: `{rateLimit: {}}`, rate: throttle.Rate{QPS: 20, Burst: 30}},
		{spec: `{rateLimit: {qps: 0.5}}`, rate: throttle.Rate{QPS: 0.5, Burst: 30}},
		{spec: `{rateLimit: {burst: 1}}`, rate: throttle.Rate{QPS: 20, Burst: 1}},
		{spec: `{pprof: {support: all}}`, port: 6060},
		{spec: `{pprof: {support: all, port: 65535}}`, port: 65535},
		{spec: `{pprof: {port: 7070}}`},
		{spec: `{pprof: {support: none, port: -1}}`},
		{spec: `{rateLimit: {qps: 0}}`, invalid: "spec.rateLimit.qps must be from 0.01 to 1000000, not 0"},
		{spec: `{rateLimit: {qps: 1e300}}`, invalid: "spec.rateLimit.qps must be from 0.01 to 1000000, not 1e+300"},
		{spec: `{rateLimit: {burst: -3}}`, invalid: "spec.rateLimit.burst must be from 1 to 1000000, not -3"},
		{spec: `{pprof: {support: heap}}`, invalid: `spec.pprof.support must be "all" or "none", not "heap"`},
		{spec: `{pprof: {support: all, port: 0}}`, invalid: "spec.pprof.port must be from 1 to 65535, not 0"},
		{spec: `{pprof: {support: all, port: 71596}}`, invalid: "spec.pprof.port must be from 1 to 65535, not 71596"},
	} {
		t.Run(c.spec, func(t *testing.T) {
			var spec v1alpha1.ControllerReconcilerSpec
			if err := yaml.UnmarshalStrict([]byte(c.spec), &spec); err != nil {
				t.Fatal(err)
			}
			rate, badRate := readRate(spec.RateLimit)
			port, badPort := readPort(spec.Pprof)
			if got := strings.Join(append(badRate, badPort...), "; "); got != c.invalid {
				t.Fatalf("the problems are %q, want %q", got, c.invalid)
			}
			if c.invalid == "" && (rate != c.rate || port != c.port) {
				t.Errorf("got %+v and port %d, want %+v and port %d", rate, port, c.rate, c.port)
			}
		})
	}
}
