package graph

import (
	"cmp"
	"fmt"
	"strings"

	"golang.org/x/net/http/httpguts"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	networkingv1 "github.com/holdfast-k8s/holdfast/api/networking/v1"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// guardsOf returns the fields that say who may reach the backend.
func guardsOf(policy *networkingv1.GCPBackendPolicy) (guards []string) {
	spec := ptr.Deref(policy.Spec.Default, networkingv1.BackendConfig{})
	if spec.IAP != nil && ptr.Deref(spec.IAP.Enabled, false) {
		guards = append(guards, "spec.default.iap")
	}
	if valueOr(spec.SecurityPolicy, "") != "" { // The empty name is GKE's way to detach one.
		guards = append(guards, "spec.default.securityPolicy")
	}
	return guards
}

func (r *policyReader) needsGoogleCloud(path *field.Path, present bool) {
	if present {
		r.ignored = append(r.ignored, path.String()+", which needs Google Cloud")
	}
}

func (r *policyReader) backendPolicy(path *field.Path, spec networkingv1.BackendConfig) {
	r.traffic = &table.Policy{Timeout: r.timeout(path.Child("timeoutSec"), spec.TimeoutSec)}
	if draining := spec.ConnectionDraining; draining != nil {
		r.traffic.DrainTimeout = r.drainTimeout(path.Child("connectionDraining", "drainingTimeoutSec"), draining.DrainingTimeoutSec)
	}
	if affinity, path := spec.SessionAffinity, path.Child("sessionAffinity"); affinity != nil {
		// A manifest for GKE has no annotation, and the rest of it should still apply.
		if annotation := nameAnnotations[table.AffinityType(valueOr(affinity.Type, ""))]; annotation != "" && r.annotations[annotation] == "" {
			r.ignored = append(r.ignored, fmt.Sprintf("%s, which needs the annotation %s", path, annotation))
		} else {
			r.traffic.Affinity = r.affinity(path.Child("type"), affinity.Type)
			r.traffic.Affinity.CookieTTL = seconds(r.number(path.Child("cookieTtlSec"), affinity.CookieTTLSec, 0, 0, 14*86400))
		}
	}
	if spec.Logging != nil && ptr.Deref(spec.Logging.Enabled, false) {
		r.traffic.LogsPerMillion = r.sampleRate(path.Child("logging", "sampleRate"), spec.Logging.SampleRate)
	}
	r.needsGoogleCloud(path.Child("maxRatePerEndpoint"), spec.MaxRatePerEndpoint != nil)
	r.needsGoogleCloud(path.Child("backendPreference"), spec.BackendPreference != nil)
}

func (r *policyReader) healthCheckPolicy(path *field.Path, spec networkingv1.HealthCheckConfig) {
	r.schedule(path, spec.CheckIntervalSec, spec.TimeoutSec, spec.HealthyThreshold, spec.UnhealthyThreshold)
	r.needsGoogleCloud(path.Child("logConfig"), spec.LogConfig != nil && ptr.Deref(spec.LogConfig.Enabled, false))

	config, path := ptr.Deref(spec.Config, networkingv1.HealthCheck{}), path.Child("config")
	r.check.Protocol = cmp.Or(table.HealthCheckProtocol(config.Type), table.CheckHTTP)
	blockOf := func(protocol table.HealthCheckProtocol) *field.Path {
		return path.Child(strings.ToLower(string(protocol)) + "HealthCheck")
	}
	protocols := []table.HealthCheckProtocol{table.CheckTCP, table.CheckHTTP, table.CheckHTTPS, table.CheckHTTP2, table.CheckGRPC}
	for i, present := range []bool{config.TCP != nil, config.HTTP != nil, config.HTTPS != nil, config.HTTP2 != nil, config.GRPC != nil} {
		if present && protocols[i] != r.check.Protocol {
			r.errs = append(r.errs, field.Forbidden(blockOf(protocols[i]), "is not for the type "+string(r.check.Protocol)))
		}
	}

	switch block := blockOf(r.check.Protocol); r.check.Protocol {
	case table.CheckTCP:
		tcp := ptr.Deref(config.TCP, networkingv1.TCPHealthCheck{})
		r.checkedPort(block, tcp.CheckedPort)
		r.exchange(tcp.Exchange)
		r.check.Request = valueOr(tcp.Request, "")
	case table.CheckHTTP, table.CheckHTTPS, table.CheckHTTP2:
		http := ptr.Deref(cmp.Or(config.HTTP, config.HTTPS, config.HTTP2), networkingv1.HTTPHealthCheck{})
		r.checkedPort(block, http.CheckedPort)
		r.exchange(http.Exchange)
		r.check.Path = r.requestPath(block.Child("requestPath"), http.RequestPath)
		if r.check.Host = valueOr(http.Host, ""); !httpguts.ValidHostHeader(r.check.Host) {
			r.errs = append(r.errs, field.Invalid(block.Child("host"), r.check.Host, "must be a hostname"))
		}
	case table.CheckGRPC:
		grpc := ptr.Deref(config.GRPC, networkingv1.GRPCHealthCheck{})
		r.checkedPort(block, grpc.CheckedPort)
		r.check.GRPCService = valueOr(grpc.GRPCServiceName, "")
	default:
		r.errs = append(r.errs, field.NotSupported(path.Child("type"), config.Type, protocols))
	}
}

func (r *policyReader) exchange(spec networkingv1.Exchange) {
	r.check.Response, r.check.ProxyHeader = valueOr(spec.Response, ""), valueOr(spec.ProxyHeader, "") == "PROXY_V1"
}

func (r *policyReader) checkedPort(path *field.Path, spec networkingv1.CheckedPort) {
	switch how, name := valueOr(spec.PortSpecification, ""), valueOr(spec.PortName, ""); {
	case how == networkingv1.UseServingPort:
	case how == networkingv1.UseFixedPort && spec.Port == nil:
		r.errs = append(r.errs, field.Required(path.Child("port"), how+" needs it"))
	case how == networkingv1.UseNamedPort && name == "":
		r.errs = append(r.errs, field.Required(path.Child("portName"), how+" needs it"))
	case how != networkingv1.UseNamedPort && spec.Port != nil:
		r.check.Port = r.port(path.Child("port"), spec.Port)
	default:
		r.check.portName = name
	}
}
