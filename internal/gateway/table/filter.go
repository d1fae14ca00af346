package table

import "net/http"

// Filters change a request or its response. Each list is applied in order, a rule's before its backend's. The zero
// value changes nothing. Package filter has the implementations, which must be safe for concurrent use.
type Filters struct {
	// Answer is asked before a backend is chosen.
	Answer  []Answerer
	Request []RequestEditor
	// Response also applies to the proxy's own responses. LastResponse follows the backend's Response.
	Response, LastResponse []ResponseEditor
	Mirrors                []Mirror
}

// An Answerer may answer a request in place of a backend. It returns zero to let the request pass.
type Answerer interface {
	Answer(r *Request, response http.Header) (status int)
}

// A RequestEditor changes the Host, Path or headers that the backend gets.
type RequestEditor interface{ EditRequest(*Request) }

// A ResponseEditor changes the headers of a response.
type ResponseEditor interface {
	EditResponse(r *Request, response http.Header)
}

// Request is a request that has matched a rule.
type Request struct {
	HTTP *http.Request
	// Scheme, Hostname and Port are those that the client used.
	Scheme, Hostname string
	Port             uint16
	// Host and Path are forwarded. Path is escaped, and in normal form.
	Host, Path string
	// Rest is the client's path after the prefix that the rule matched.
	Rest string
}

// Query returns the query with its "?", or nothing.
func (r *Request) Query() string {
	if r.HTTP.URL.RawQuery == "" && !r.HTTP.URL.ForceQuery {
		return ""
	}
	return "?" + r.HTTP.URL.RawQuery
}

// Mirror sends a copy of Numerator in every Denominator requests to a backend, and ignores the answer.
type Mirror struct {
	Backend BackendID
	// A zero Denominator means every request.
	Numerator, Denominator int32
}

// IsHopByHop reports whether a header, by its canonical name, concerns one connection only (RFC 9110, section 7.6.1).
// The proxy removes these, and no filter may set one.
func IsHopByHop(name string) bool {
	switch name {
	case "Connection", "Proxy-Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization",
		"Te", "Trailer", "Transfer-Encoding", "Upgrade", "Http2-Settings":
		return true
	}
	return false
}
