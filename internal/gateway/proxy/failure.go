package proxy

import (
	"net/http"
	"strconv"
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
	failureKinds
)

// statusClientGone is nginx's code for a request that nobody waited for. No client sees it.
const statusClientGone = 499

// The status codes of gRPC that the proxy gives.
const (
	grpcCanceled         = 1
	grpcDeadlineExceeded = 4
	grpcUnimplemented    = 12
	grpcInternal         = 13
	grpcUnavailable      = 14
)

var failures = [failureKinds]struct {
	name             string
	status, grpcCode int
}{
	badRequest:     {"bad_request", http.StatusBadRequest, grpcInternal},
	noRoute:        {"no_route", http.StatusNotFound, grpcUnimplemented},
	misdirected:    {"misdirected", http.StatusMisdirectedRequest, grpcUnavailable},
	invalidBackend: {"invalid_backend", http.StatusInternalServerError, grpcUnavailable},
	noEndpoint:     {"no_endpoint", http.StatusServiceUnavailable, grpcUnavailable},
	unreachable:    {"unreachable", http.StatusServiceUnavailable, grpcUnavailable},
	badResponse:    {"bad_response", http.StatusBadGateway, grpcUnavailable},
	timedOut:       {"timeout", http.StatusGatewayTimeout, grpcDeadlineExceeded},
	drained:        {"drained", http.StatusBadGateway, grpcUnavailable},
	slowClient:     {"slow_client", http.StatusRequestTimeout, grpcDeadlineExceeded},
	clientGone:     {"client_gone", statusClientGone, grpcCanceled},
	overloaded:     {"overloaded", http.StatusServiceUnavailable, grpcUnavailable},
	shuttingDown:   {"shutting_down", http.StatusServiceUnavailable, grpcUnavailable},
}

func (f failure) String() string { return failures[f].name }

// answer tells the client the kind of failure and no more, since an error's text can name an endpoint.
func (f failure) answer(w http.ResponseWriter, r *http.Request) {
	text := strings.ReplaceAll(f.String(), "_", " ")
	if contentType := r.Header.Get("Content-Type"); r.ProtoMajor == 2 && strings.HasPrefix(contentType, "application/grpc") {
		w.Header().Set("Content-Type", "application/grpc")
		w.Header().Set("Grpc-Status", strconv.Itoa(failures[f].grpcCode))
		w.Header().Set("Grpc-Message", text)
		w.WriteHeader(http.StatusOK)
		return
	}
	http.Error(w, text, failures[f].status)
}
