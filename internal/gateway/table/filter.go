package table

import "time"

// Filters change a request or its response. The zero value changes nothing.
type Filters struct {
	// RequestHeaders and ResponseHeaders are applied in order.
	RequestHeaders  []HeaderChange
	ResponseHeaders []HeaderChange
	// Redirect answers the request in place of a backend.
	Redirect *Redirect
	Rewrite  *Rewrite
	Mirrors  []Mirror
	CORS     *CORS
}

// HeaderChange sets, then adds, then removes headers, which are named in any case.
type HeaderChange struct {
	Set    []Header
	Add    []Header
	Remove []string
}

// Header is one field of a request or a response.
type Header struct {
	Name, Value string
}

// Redirect describes a Location. What it leaves empty is taken from the request.
type Redirect struct {
	Scheme   string
	Hostname string
	// Port, if zero, is the usual port of Scheme, or the listener's if Scheme is empty.
	Port uint16
	Path *PathChange
	// StatusCode is 302 if zero.
	StatusCode int
}

// Rewrite changes where the backend believes a request was sent. What it leaves empty is kept.
type Rewrite struct {
	Hostname string
	Path     *PathChange
}

// PathChange replaces a path, or its start.
type PathChange struct {
	// PrefixOnly replaces only the prefix that the rule matched.
	PrefixOnly bool
	Value      string
}

// Mirror sends a copy of Numerator in every Denominator requests to a backend, and ignores the answer.
type Mirror struct {
	Backend *Backend
	// A zero Denominator means every request.
	Numerator, Denominator int32
}

// CORS answers preflight requests, and marks the responses to allowed origins. "*" in a list allows everything.
type CORS struct {
	// AllowOrigins are like "https://example.com:8443" or "https://*.example.com".
	AllowOrigins     []string
	AllowMethods     []string
	AllowHeaders     []string
	ExposeHeaders    []string
	AllowCredentials bool
	// MaxAge is how long a client may remember a preflight. Zero leaves that to the client.
	MaxAge time.Duration
}
