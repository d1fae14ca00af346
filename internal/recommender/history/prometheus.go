package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
)

const (
	cpuMetric    = "container_cpu_usage_seconds_total"
	memoryMetric = "container_memory_working_set_bytes"

	// podsPerRequest bounds the length of a query, and the series that it touches.
	podsPerRequest = 500
	// maxSamples bounds the usage of one workload, to about 100 MiB.
	maxSamples = 2_000_000
)

// Prometheus reads the past usage of containers. It is safe for concurrent use.
type Prometheus struct {
	api        promv1.API
	name       string // the URL without anything secret
	matchers   []matcher
	step       time.Duration
	maxSamples int

	mu       sync.Mutex // Requests run side by side, but these are called one at a time.
	warn     func(string)
	warned   map[string]bool
	progress func()
}

// NewPrometheus checks the options. It makes no request.
func NewPrometheus(o PrometheusOptions) (*Prometheus, error) {
	address, user, err := o.address()
	if err != nil {
		return nil, err
	}
	if o.Step < 0 || o.Step%time.Second != 0 {
		return nil, fmt.Errorf("--prometheus-step must be a positive number of whole seconds, not %v", o.Step)
	}
	if o.Timeout < 0 {
		return nil, fmt.Errorf("--prometheus-timeout must be positive, not %v", o.Timeout)
	}
	matchers, err := parseSelector(o.Selector)
	if err != nil {
		return nil, err
	}
	httpClient, err := o.client(user)
	if err != nil {
		return nil, err
	}
	client, err := api.NewClient(api.Config{Address: address.String(), Client: httpClient})
	if err != nil {
		return nil, err
	}
	return &Prometheus{
		api:        promv1.NewAPI(retrying{client}),
		name:       address.Scheme + "://" + address.Host + address.EscapedPath(),
		matchers:   matchers,
		step:       cmp.Or(o.Step, DefaultStep),
		maxSamples: maxSamples,
		warn:       o.Warn,
		warned:     map[string]bool{},
		progress:   o.Progress,
	}, nil
}

// containers selects cAdvisor's series of containers. A pod's own cgroup has no container
// name, and its pause container none or "POD".
func (p *Prometheus) containers(more ...matcher) string {
	return selector(slices.Concat(p.matchers, []matcher{{"container", "!=", ""}, {"container", "!=", "POD"}}, more))
}

func inNamespace(namespace string) matcher { return matcher{"namespace", "=", namespace} }

func oneOf(label string, values []string) matcher {
	quoted := make([]string, len(values))
	for i, value := range values {
		quoted[i] = regexp.QuoteMeta(value)
	}
	return matcher{label, "=~", strings.Join(quoted, "|")}
}

func (p *Prometheus) queryRange(ctx context.Context, query string, r promv1.Range) (model.Matrix, error) {
	value, warnings, _, err := p.api.QueryRange(ctx, query, r)
	return answer[model.Matrix](p, value, p.afterRequest(warnings, err))
}

func queryAt[T model.Value](ctx context.Context, p *Prometheus, query string, at time.Time) (T, error) {
	value, warnings, _, err := p.api.Query(ctx, query, at)
	return answer[T](p, value, p.afterRequest(warnings, err))
}

func answer[T model.Value](p *Prometheus, value model.Value, err error) (T, error) {
	result, ok := value.(T)
	if err == nil && !ok {
		err = fmt.Errorf("query %s: the answer is not a %v", p.name, result.Type())
	}
	return result, err
}

func (p *Prometheus) labelValues(ctx context.Context, label string, from, to time.Time, matchers ...matcher) ([]string, error) {
	selector := p.containers(matchers...)
	values, warnings, _, err := p.api.LabelValues(ctx, label, []string{cpuMetric + selector, memoryMetric + selector}, from, to)
	names := make([]string, len(values))
	for i, value := range values {
		names[i] = string(value)
	}
	return names, p.afterRequest(warnings, err)
}

// afterRequest passes progress and warnings on, and makes an error fit for a log or a terminal.
func (p *Prometheus) afterRequest(warnings promv1.Warnings, err error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.progress != nil {
		p.progress()
	}
	for _, warning := range warnings {
		if !p.warned[warning] && p.warn != nil {
			p.warned[warning] = true
			p.warn(fmt.Sprintf("%.300q", warning))
		}
	}
	if err == nil {
		return nil
	}
	if answer, ok := errors.AsType[*promv1.Error](err); ok {
		if answer.Type == promv1.ErrBadResponse {
			return fmt.Errorf("query %s: the answer is not that of a Prometheus: %.300q", p.name, answer.Msg)
		}
		return fmt.Errorf("query %s: it answered %.300q", p.name, answer.Msg)
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err // Without the URL, whose parameters may be secret.
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("query %s: no answer in time; see --prometheus-timeout: %w", p.name, err)
	}
	return fmt.Errorf("query %s: %w", p.name, err)
}
