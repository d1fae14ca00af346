package graph

import (
	"cmp"
	"fmt"
	"math"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	networkingv1 "github.com/holdfast-k8s/holdfast/api/networking/v1"
	"github.com/holdfast-k8s/holdfast/api/networking/v1alpha1"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// Google Cloud's defaults. They apply only inside a block that is present.
const (
	defaultCheckSeconds = 5
	defaultThreshold    = 2
	everyRequest        = 1_000_000
)

// A policyReader fills in defaults and collects what is wrong. It checks ranges
// that the CRD checks too, because the installed CRD may be someone else's.
type policyReader struct {
	settings
	annotations map[string]string
	errs        field.ErrorList
}

// parseSettings changes only what a policy names. In particular there is no
// default timeout, which would cut every watch of an API server.
func parseSettings(policy Object) (*settings, error) {
	r, path := policyReader{annotations: policy.GetAnnotations()}, field.NewPath("spec", "default")
	switch policy := policy.(type) {
	case *v1alpha1.LBPolicy:
		r.lbPolicy(path, ptr.Deref(policy.Spec.Default, v1alpha1.LBPolicyConfig{}))
	case *networkingv1.GCPBackendPolicy:
		r.backendPolicy(path, ptr.Deref(policy.Spec.Default, networkingv1.BackendConfig{}))
	case *networkingv1.HealthCheckPolicy:
		r.healthCheckPolicy(path, ptr.Deref(policy.Spec.Default, networkingv1.HealthCheckConfig{}))
	}
	target, _ := targetOf(policy)
	return &r.settings, cmp.Or[error](checkTarget(target), r.errs.ToAggregate())
}

func (r *policyReader) lbPolicy(path *field.Path, spec v1alpha1.LBPolicyConfig) {
	r.traffic = &table.Policy{
		Timeout:      r.timeout(path.Child("timeoutSec"), spec.TimeoutSec),
		DrainTimeout: r.drainTimeout(path.Child("connectionDrainingTimeoutSec"), spec.ConnectionDrainingTimeoutSec),
	}
	if affinity, path := spec.SessionAffinity, path.Child("sessionAffinity"); affinity != nil {
		r.traffic.Affinity = r.affinity(path.Child("affinityType"), affinity.AffinityType)
		r.traffic.Affinity.CookieTTL = seconds(r.number(path.Child("affinityCookieTtlSec"), affinity.AffinityCookieTTLSec, 0, 0, 86400))
	}
	if spec.Logging != nil && !ptr.Deref(spec.Logging.Disable, false) {
		r.traffic.LogsPerMillion = r.sampleRate(path.Child("logging", "sampleRate"), spec.Logging.SampleRate)
	}
	if check, path := spec.HealthCheck, path.Child("healthCheck"); check != nil {
		r.schedule(path, check.CheckIntervalSec, check.TimeoutSec, check.HealthyThreshold, check.UnhealthyThreshold)
		r.check.Port = r.port(path.Child("port"), check.Port)
		r.check.Path = r.requestPath(path.Child("requestPath"), check.RequestPath)
		switch r.check.Protocol = table.HealthCheckProtocol(ptr.Deref(check.Type, v1alpha1.HealthCheckHTTP)); r.check.Protocol {
		case table.CheckHTTP, table.CheckHTTPS, table.CheckHTTP2:
		default:
			r.errs = append(r.errs, field.Invalid(path.Child("type"), r.check.Protocol, "must be HTTP, HTTPS or HTTP2"))
		}
	}
}

func (r *policyReader) timeout(path *field.Path, value *int64) time.Duration {
	return seconds(r.number(path, value, 0, 1, math.MaxInt32))
}

func (r *policyReader) drainTimeout(path *field.Path, value *int64) *time.Duration {
	if value == nil {
		return nil
	}
	return new(seconds(r.number(path, value, 0, 0, 3600)))
}

func (r *policyReader) sampleRate(path *field.Path, value *int32) int32 {
	return int32(r.number(path, new(int64(ptr.Deref(value, everyRequest))), 0, 0, everyRequest))
}

// schedule begins a health check.
func (r *policyReader) schedule(path *field.Path, intervalSec, timeoutSec, healthy, unhealthy *int64) {
	interval := r.number(path.Child("checkIntervalSec"), intervalSec, defaultCheckSeconds, 1, 300)
	r.check = &healthCheck{HealthCheck: table.HealthCheck{
		Interval:           seconds(interval),
		Timeout:            seconds(r.number(path.Child("timeoutSec"), timeoutSec, min(defaultCheckSeconds, interval), 1, interval)),
		HealthyThreshold:   int(r.number(path.Child("healthyThreshold"), healthy, defaultThreshold, 1, 10)),
		UnhealthyThreshold: int(r.number(path.Child("unhealthyThreshold"), unhealthy, defaultThreshold, 1, 10)),
	}}
}

func (r *policyReader) port(path *field.Path, value *int64) uint16 {
	return uint16(r.number(path, value, 0, 1, math.MaxUint16))
}

func (r *policyReader) requestPath(path *field.Path, value *string) string {
	text := cmp.Or(valueOr(value, ""), "/")
	if _, err := url.ParseRequestURI(text); err != nil || !strings.HasPrefix(text, "/") {
		r.errs = append(r.errs, field.Invalid(path, text, "must be the path of a URL"))
	}
	return text
}

// nameAnnotations have the name of the header or the cookie, for the types of affinity that need one.
var nameAnnotations = map[table.AffinityType]string{
	table.AffinityHeaderField: v1alpha1.AffinityHeaderAnnotation,
	table.AffinityHTTPCookie:  v1alpha1.AffinityCookieAnnotation,
}

func (r *policyReader) affinity(path *field.Path, value *v1alpha1.AffinityType) table.Affinity {
	affinity := table.Affinity{Type: table.AffinityType(ptr.Deref(value, v1alpha1.AffinityNone))}
	switch affinity.Type {
	case table.AffinityHeaderField, table.AffinityHTTPCookie:
		affinity.Name = r.name(nameAnnotations[affinity.Type], affinity.Type)
	case table.AffinityNone, table.AffinityClientIP, table.AffinityClientIPProto, table.AffinityClientIPPortProto, table.AffinityGeneratedCookie:
	default:
		r.errs = append(r.errs, field.Invalid(path, affinity.Type, "is not a type of affinity"))
	}
	return affinity
}

// name reads the name of a header or a cookie. Both have the same syntax.
func (r *policyReader) name(annotation string, neededBy table.AffinityType) string {
	path := field.NewPath("metadata", "annotations").Key(annotation)
	name, present := r.annotations[annotation]
	if !present {
		r.errs = append(r.errs, field.Required(path, string(neededBy)+" needs a name"))
	} else if !httpguts.ValidHeaderFieldName(name) {
		r.errs = append(r.errs, field.Invalid(path, name, "must be an HTTP token"))
	}
	return name
}

func (r *policyReader) number(path *field.Path, value *int64, fallback, least, most int64) int64 {
	if value == nil {
		return fallback
	}
	if *value < least || *value > most {
		r.errs = append(r.errs, field.Invalid(path, *value, fmt.Sprintf("must be from %d to %d", least, most)))
		return fallback
	}
	return *value
}

func seconds(n int64) time.Duration { return time.Duration(n) * time.Second }
