package graph

import (
	"fmt"
	"math"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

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
	annotations map[string]string
	errs        field.ErrorList
}

// translatePolicy changes only what a policy names. In particular there is no
// default timeout, which would cut every watch of an API server.
func translatePolicy(policy *v1alpha1.LBPolicy) (table.Policy, error) {
	var settings table.Policy
	spec, path := policy.Spec.Default, field.NewPath("spec", "default")
	if spec == nil {
		return settings, nil
	}
	r := policyReader{annotations: policy.Annotations}
	settings.Timeout = seconds(r.number(path.Child("timeoutSec"), spec.TimeoutSec, 0, 1, math.MaxInt32))
	if timeout := spec.ConnectionDrainingTimeoutSec; timeout != nil {
		settings.DrainTimeout = new(seconds(r.number(path.Child("connectionDrainingTimeoutSec"), timeout, 0, 0, 3600)))
	}
	if spec.HealthCheck != nil {
		settings.HealthCheck = r.healthCheck(path.Child("healthCheck"), spec.HealthCheck)
	}
	if spec.SessionAffinity != nil {
		settings.Affinity = r.affinity(path.Child("sessionAffinity"), spec.SessionAffinity)
	}
	if spec.Logging != nil && !ptr.Deref(spec.Logging.Disable, false) {
		rate := int64(ptr.Deref(spec.Logging.SampleRate, everyRequest))
		settings.LogsPerMillion = int32(r.number(path.Child("logging", "sampleRate"), &rate, 0, 0, everyRequest))
	}
	return settings, r.errs.ToAggregate()
}

func (r *policyReader) healthCheck(path *field.Path, spec *v1alpha1.HealthCheckConfig) *table.HealthCheck {
	interval := r.number(path.Child("checkIntervalSec"), spec.CheckIntervalSec, defaultCheckSeconds, 1, 300)
	check := &table.HealthCheck{
		Protocol:           table.HealthCheckProtocol(ptr.Deref(spec.Type, v1alpha1.HealthCheckHTTP)),
		Port:               uint16(r.number(path.Child("port"), spec.Port, 0, 1, math.MaxUint16)),
		Path:               valueOr(spec.RequestPath, "/"),
		Interval:           seconds(interval),
		Timeout:            seconds(r.number(path.Child("timeoutSec"), spec.TimeoutSec, min(defaultCheckSeconds, interval), 1, interval)),
		HealthyThreshold:   int(r.number(path.Child("healthyThreshold"), spec.HealthyThreshold, defaultThreshold, 1, 10)),
		UnhealthyThreshold: int(r.number(path.Child("unhealthyThreshold"), spec.UnhealthyThreshold, defaultThreshold, 1, 10)),
	}
	switch check.Protocol {
	case table.CheckHTTP, table.CheckHTTPS, table.CheckHTTP2:
	default:
		r.errs = append(r.errs, field.Invalid(path.Child("type"), check.Protocol, "must be HTTP, HTTPS or HTTP2"))
	}
	if _, err := url.ParseRequestURI(check.Path); err != nil || !strings.HasPrefix(check.Path, "/") {
		r.errs = append(r.errs, field.Invalid(path.Child("requestPath"), check.Path, "must be the path of a URL"))
	}
	return check
}

func (r *policyReader) affinity(path *field.Path, spec *v1alpha1.SessionAffinityConfig) table.Affinity {
	affinity := table.Affinity{
		Type:      table.AffinityType(ptr.Deref(spec.AffinityType, v1alpha1.AffinityNone)),
		CookieTTL: seconds(r.number(path.Child("affinityCookieTtlSec"), spec.AffinityCookieTTLSec, 0, 0, 86400)),
	}
	switch affinity.Type {
	case table.AffinityHeaderField:
		affinity.Name = r.name(v1alpha1.AffinityHeaderAnnotation, affinity.Type)
	case table.AffinityHTTPCookie:
		affinity.Name = r.name(v1alpha1.AffinityCookieAnnotation, affinity.Type)
	case table.AffinityNone, table.AffinityClientIP, table.AffinityClientIPProto, table.AffinityClientIPPortProto, table.AffinityGeneratedCookie:
	default:
		r.errs = append(r.errs, field.Invalid(path.Child("affinityType"), affinity.Type, "is not a type of affinity"))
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
