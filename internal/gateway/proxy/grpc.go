package proxy

import (
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// The status codes of gRPC that the proxy gives or heeds.
const (
	grpcCanceled          = 1
	grpcUnknown           = 2
	grpcDeadlineExceeded  = 4
	grpcResourceExhausted = 8
	grpcUnimplemented     = 12
	grpcInternal          = 13
	grpcUnavailable       = 14
	grpcDataLoss          = 15
)

var grpcUnits = map[byte]time.Duration{
	'H': time.Hour, 'M': time.Minute, 'S': time.Second, 'm': time.Millisecond, 'u': time.Microsecond, 'n': time.Nanosecond,
}

// isGRPC leaves out gRPC-Web, which has no trailers.
func isGRPC(r *http.Request) bool {
	contentType := r.Header["Content-Type"]
	return r.ProtoMajor == 2 && len(contentType) > 0 &&
		strings.HasPrefix(contentType[0], "application/grpc") && !strings.HasPrefix(contentType[0], "application/grpc-web")
}

// grpcTimeout is zero unless the client has set a deadline. The proxy needs it because a server resets a stream whose
// deadline has passed, which would look like a failure, and one that clients retry.
func (x *exchange) grpcTimeout() time.Duration {
	if !x.grpc {
		return 0
	}
	text := x.r.Header.Get("Grpc-Timeout")
	if text == "" {
		return 0
	}
	unit := grpcUnits[text[len(text)-1]]
	n, err := strconv.ParseUint(text[:len(text)-1], 10, 63)
	if err != nil || unit == 0 || n > uint64(math.MaxInt64/unit) {
		return 0
	}
	return max(time.Duration(n)*unit, 1)
}

// isGRPCServerError reports whether a status is the like of a 5xx, and so says nothing about the request.
func isGRPCServerError(status string) bool {
	switch code, _ := strconv.Atoi(status); code { // What is no number is no known error.
	case grpcUnknown, grpcInternal, grpcUnavailable, grpcDataLoss:
		return true
	}
	return false
}

func (f failure) setGRPCStatus(fields http.Header) http.Header {
	fields.Set("Grpc-Status", strconv.Itoa(failures[f].grpcCode))
	fields.Set("Grpc-Message", f.text())
	return fields
}
