package history

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/net/http/httpguts"
	"k8s.io/client-go/transport"
)

const (
	// DefaultStep is how often the recommender in a cluster takes a sample.
	DefaultStep    = time.Minute
	defaultTimeout = 2 * time.Minute
	maxAnswerBytes = 256 << 20
)

// PrometheusOptions say how to reach a Prometheus, or anything with its query API.
type PrometheusOptions struct {
	// URL may have a path, and a user and password.
	URL string
	// TokenFile has a bearer token. It is read again as the token rotates.
	TokenFile string
	// CAFile has the authorities to trust. Empty means the system's.
	CAFile string
	// Headers are sent with each request, and have the form "Name: value".
	Headers []string
	// Selector is label matchers that every series must meet, as in cluster="a".
	Selector string
	// Step is the time between samples. Zero means DefaultStep.
	Step time.Duration
	// Timeout is for one request. Zero means two minutes.
	Timeout time.Duration
	// Warn, unless nil, gets each distinct warning of the server's, quoted.
	Warn func(string)
	// Progress, unless nil, is called after each request.
	Progress func()
}

// AddFlags lets flags set the options.
func (o *PrometheusOptions) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.URL, "prometheus", "", "the `URL` of a Prometheus that has cAdvisor's metrics")
	flags.StringVar(&o.TokenFile, "prometheus-token-file", "", "a `file` with a bearer token for Prometheus")
	flags.StringVar(&o.CAFile, "prometheus-ca-file", "", "a `file` with the certificate authorities of Prometheus, in place of the system's")
	flags.StringArrayVar(&o.Headers, "prometheus-header", nil, "a `header` to send to Prometheus, as in 'X-Scope-OrgID: team'; may be repeated")
	flags.StringVar(&o.Selector, "prometheus-selector", "", "label `matchers` that every series must meet, as in 'cluster=\"eu-1\"'")
	flags.DurationVar(&o.Step, "prometheus-step", DefaultStep, "the time between samples read from Prometheus")
	flags.DurationVar(&o.Timeout, "prometheus-timeout", defaultTimeout, "the limit for one request to Prometheus")
}

// address returns the URL without its credentials, and those.
func (o PrometheusOptions) address() (*url.URL, *url.Userinfo, error) {
	// Neither the text nor url.Parse's error is repeated: both may have a password.
	// One with a slash in it would pass for a path.
	u, err := url.Parse(o.URL)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" ||
		u.Fragment != "" || strings.Contains(u.Path+u.RawQuery, "@") {
		return nil, nil, errors.New("--prometheus must be a URL such as http://prometheus:9090, with any user and password percent-encoded")
	}
	user := u.User
	u.User = nil
	return u, user, nil
}

func (o PrometheusOptions) client(user *url.Userinfo) (*http.Client, error) {
	headers := http.Header{}
	for n, header := range o.Headers {
		name, value, ok := strings.Cut(header, ":")
		if !ok || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, fmt.Errorf("--prometheus-header number %d is not of the form 'Name: value'", n+1)
		}
		headers.Add(name, strings.TrimSpace(value))
	}
	password, _ := user.Password()
	next, err := transport.New(&transport.Config{
		UserAgent:       "holdfast",
		Username:        user.Username(),
		Password:        password,
		BearerTokenFile: o.TokenFile,
		TLS:             transport.TLSConfig{CAFile: o.CAFile},
	})
	if err != nil {
		return nil, fmt.Errorf("the credentials or authorities for Prometheus: %w", err)
	}
	return &http.Client{
		Transport: roundTripper{headers, next},
		Timeout:   cmp.Or(o.Timeout, defaultTimeout),
		// The transport would take the credentials wherever a redirect leads.
		CheckRedirect: func(*http.Request, []*http.Request) error {
			return errors.New("it redirects, to a login page or another address; give the final URL")
		},
	}, nil
}

// roundTripper adds headers to a request, and bounds the answer.
type roundTripper struct {
	headers http.Header
	next    http.RoundTripper
}

func (r roundTripper) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	maps.Copy(req.Header, r.headers)
	req.Host = cmp.Or(r.headers.Get("Host"), req.Host)
	resp, err := r.next.RoundTrip(req)
	if err == nil {
		resp.Body = http.MaxBytesReader(nil, resp.Body, maxAnswerBytes)
	}
	return resp, err
}

// A matcher is one condition of a PromQL selector.
type matcher struct {
	label, op, value string
}

// String relies on PromQL's strings being Go's.
func (m matcher) String() string { return m.label + m.op + strconv.Quote(m.value) }

func selector(matchers []matcher) string {
	parts := make([]string, len(matchers))
	for i, m := range matchers {
		parts[i] = m.String()
	}
	return "{" + strings.Join(parts, ",") + "}"
}

var matcherSyntax = regexp.MustCompile(`^\s*([a-zA-Z_]\w*)\s*(=~|!~|!=|=)\s*("(?:[^"\\]|\\.)*"|[\w.:/-]+)\s*(?:,\s*|$)`)

// parseSelector takes a selector apart, so that none of it reaches a query unquoted.
// A plain value needs no quotes, which a shell would have eaten.
func parseSelector(text string) ([]matcher, error) {
	rest := strings.TrimSpace(text)
	if strings.HasPrefix(rest, "{") && strings.HasSuffix(rest, "}") {
		rest = rest[1 : len(rest)-1]
	}
	var matchers []matcher
	for rest != "" {
		parts := matcherSyntax.FindStringSubmatch(rest)
		if parts == nil {
			return nil, fmt.Errorf(`--prometheus-selector: expected label="value" at %q`, rest)
		}
		m := matcher{parts[1], parts[2], parts[3]}
		if strings.HasPrefix(m.value, `"`) {
			var err error
			if m.value, err = strconv.Unquote(m.value); err != nil {
				return nil, fmt.Errorf("--prometheus-selector: the value of %s has a backslash that must be doubled", m.label)
			}
		}
		matchers = append(matchers, m)
		rest = rest[len(parts[0]):]
	}
	return matchers, nil
}
