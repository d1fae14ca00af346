package proxy

import (
	"net/http"
	"strings"
)

// failure is why the proxy did not deliver a request or a connection in full. It decides the answer, the label of
// the metric and the word in the access log.
type failure int

const (
	noFailure failure = iota
	badRequest
	noRoute
	misdirected
	invalidBackend
	noEndpoint
	unreachable
	badResponse
	timedOut
	drained
	slowClient
	clientGone
	shuttingDown
	overloaded
	headersTooLarge
	failureKinds
)

// statusClientGone is nginx's code for a request that nobody waited for. No client sees it.
const statusClientGone = 499

var failures = [failureKinds]struct {
	name             string
	status, grpcCode int
}{
	badRequest:      {"bad_request", http.StatusBadRequest, grpcInternal},
	headersTooLarge: {"headers_too_large", http.StatusRequestHeaderFieldsTooLarge, grpcResourceExhausted},
	noRoute:         {"no_route", http.StatusNotFound, grpcUnimplemented},
	misdirected:     {"misdirected", http.StatusMisdirectedRequest, grpcUnavailable},
	invalidBackend:  {"invalid_backend", http.StatusInternalServerError, grpcUnavailable},
	noEndpoint:      {"no_endpoint", http.StatusServiceUnavailable, grpcUnavailable},
	unreachable:     {"unreachable", http.StatusServiceUnavailable, grpcUnavailable},
	badResponse:     {"bad_response", http.StatusBadGateway, grpcUnavailable},
	timedOut:        {"timeout", http.StatusGatewayTimeout, grpcDeadlineExceeded},
	drained:         {"drained", http.StatusBadGateway, grpcUnavailable},
	slowClient:      {"slow_client", http.StatusRequestTimeout, grpcDeadlineExceeded},
	clientGone:      {"client_gone", statusClientGone, grpcCanceled},
	overloaded:      {"overloaded", http.StatusServiceUnavailable, grpcUnavailable},
	shuttingDown:    {"shutting_down", http.StatusServiceUnavailable, grpcUnavailable},
}

func (f failure) String() string { return failures[f].name }

func (f failure) text() string { return strings.ReplaceAll(f.String(), "_", " ") }
