package h2

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/net/http2"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/message"
)

// fieldOverhead is added to the size of each field (RFC 9113, section 6.5.2).
const fieldOverhead = 32

// Common names have both of their spellings ready, so that converting them allocates nothing.
var canonicalNames, wireNames = spellings(`accept accept-encoding accept-language accept-ranges age audit-id
	authorization cache-control content-encoding content-language content-length content-type cookie date etag expires
	grpc-accept-encoding grpc-encoding grpc-message grpc-status grpc-timeout if-modified-since if-none-match
	last-modified location origin priority range referer server set-cookie strict-transport-security te traceparent
	user-agent vary via x-content-type-options x-forwarded-for x-forwarded-host x-forwarded-proto x-request-id`)

func spellings(names string) (canonical, wire map[string]string) {
	canonical, wire = map[string]string{}, map[string]string{}
	for name := range strings.FieldsSeq(names) {
		canonical[name], wire[http.CanonicalHeaderKey(name)] = http.CanonicalHeaderKey(name), name
	}
	return canonical, wire
}

// connectionFields have no place in HTTP/2 (RFC 9113, section 8.2.2).
var connectionFields = []string{"Connection", "Keep-Alive", "Proxy-Connection", "Transfer-Encoding", "Upgrade"}

func headerOf(f *http2.MetaHeadersFrame) http.Header {
	fields := f.RegularFields()
	header, values := make(http.Header, len(fields)), make([]string, len(fields))
	for i, field := range fields {
		name, common := canonicalNames[field.Name]
		if !common {
			name = http.CanonicalHeaderKey(field.Name)
		}
		if earlier := header[name]; earlier != nil {
			header[name] = append(earlier, field.Value)
		} else {
			values[i] = field.Value
			header[name] = values[i : i+1 : i+1]
		}
	}
	return header
}

func (c *conn) fields(header http.Header) {
	message.EachField(header, func(name, value string) {
		if wire, common := wireNames[name]; common {
			c.field(wire, value)
		} else if !slices.Contains(connectionFields, name) {
			c.field(strings.ToLower(name), value)
		}
	})
}

// head encodes a header. HTTP/2 needs no length, so there is one only if the header had one.
func (c *conn) head(header http.Header, length int64, trailers string) {
	c.fields(header)
	if length >= 0 && header["Content-Length"] != nil {
		c.field("content-length", strconv.FormatInt(length, 10))
	}
	if trailers != "" {
		c.field("trailer", trailers)
	}
}

// fits reports whether the peer takes a header, and other fields of some size. If not, it may close the connection.
func (c *conn) fits(header http.Header, others int) bool {
	size := others
	for name, values := range header {
		for _, value := range values {
			size += len(name) + len(value) + fieldOverhead
		}
	}
	return int64(size) <= int64(c.maxFields)
}

// declaredLength is negative if the header has none.
func declaredLength(id uint32, header http.Header) (int64, error) {
	values := header["Content-Length"]
	if values == nil {
		return -1, nil
	}
	length, err := strconv.ParseUint(values[0], 10, 63)
	if err != nil || slices.ContainsFunc(values, func(value string) bool { return value != values[0] }) {
		return 0, malformed(id, "the content-length is invalid")
	}
	return int64(length), nil
}

// announcedTrailers returns the names in a Trailer header, without values.
func announcedTrailers(header http.Header) (trailer http.Header) {
	for _, line := range header["Trailer"] {
		for name := range strings.SplitSeq(line, ",") {
			if name = http.CanonicalHeaderKey(strings.TrimSpace(name)); name != "" && httpguts.ValidTrailerHeader(name) {
				if trailer == nil {
					trailer = http.Header{}
				}
				trailer[name] = nil
			}
		}
	}
	return trailer
}
