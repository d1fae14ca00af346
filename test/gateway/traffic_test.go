package gateway

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

const backendPort = 8080

var addressesUsed atomic.Uint32

// newAddress returns one of the pod range that no other test has.
func newAddress() netip.Addr {
	n := addressesUsed.Add(1)
	return netip.AddrFrom4([4]byte{10, 128, byte(1 + n/200), byte(1 + n%200)})
}

// A backend answers with its name, which is its address. /healthz fails while it is
// sick. /silent waits for release, and so does /hold once it has sent its headers.
type backend struct {
	name    string
	sick    atomic.Bool
	release chan struct{}
}

func newBackend(t *testing.T) *backend {
	b := &backend{name: newAddress().String(), release: make(chan struct{})}
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", fmt.Sprint(b.name, ":", backendPort))
	labtest.Must(t, err)
	server := &http.Server{Handler: b}
	var wg sync.WaitGroup
	wg.Go(func() { _ = server.Serve(listener) })
	t.Cleanup(func() {
		server.Close()
		wg.Wait()
	})
	return b
}

func newBackends(t *testing.T) []*backend {
	return []*backend{newBackend(t), newBackend(t), newBackend(t)}
}

func (b *backend) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/healthz":
		if b.sick.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	case "/hold", "/silent":
		if r.URL.Path == "/hold" {
			_ = http.NewResponseController(w).Flush()
		}
		select {
		case <-b.release:
		case <-r.Context().Done():
		}
	}
	fmt.Fprint(w, b.name)
}

// A caller opens a new connection for each request.
type caller struct {
	from    netip.Addr // zero for any
	host    string     // empty for that of the URL
	header  http.Header
	cookies http.CookieJar
}

func (v caller) open(ctx context.Context, url string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	maps.Copy(req.Header, v.header)
	req.Host = v.host
	dialer := &net.Dialer{LocalAddr: &net.TCPAddr{IP: v.from.AsSlice()}}
	client := http.Client{Jar: v.cookies, Timeout: labtest.Patience, Transport: &http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true}}
	return client.Do(req)
}

// ask returns who answered, or the status if that is not 200.
func (v caller) ask(ctx context.Context, url string) (string, error) {
	resp, err := v.open(ctx, url)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return strconv.Itoa(resp.StatusCode), nil
	}
	body, err := io.ReadAll(resp.Body)
	return string(body), err
}

// survey returns the different answers to many requests.
func (v caller) survey(ctx context.Context, url string) (sets.Set[string], error) {
	answers := sets.New[string]()
	for range 30 {
		answer, err := v.ask(ctx, url)
		if err != nil {
			return nil, err
		}
		answers.Insert(answer)
	}
	return answers, nil
}

// answeredBy checks that all of the backends answer, and nobody else.
func answeredBy(url string, backends ...*backend) func(context.Context) error {
	want := sets.New[string]()
	for _, b := range backends {
		want.Insert(b.name)
	}
	return func(ctx context.Context) error {
		got, err := caller{}.survey(ctx, url)
		return labtest.Expect(err, got.Equal(want), "the answers are %v, want %v", sets.List(got), sets.List(want))
	}
}

func awaitAnswers(t *testing.T, url string, backends ...*backend) {
	t.Helper()
	labtest.Eventually(t, "answers from "+url, answeredBy(url, backends...))
}

func awaitStatus(t *testing.T, url string, want int) {
	t.Helper()
	labtest.Eventually(t, fmt.Sprint(url, " to answer ", want), func(ctx context.Context) error {
		got, err := caller{}.ask(ctx, url)
		return labtest.Expect(err, got == strconv.Itoa(want), "it answers %s", got)
	})
}

// hold returns once a request is with a backend. finish reads the rest of the response.
func hold(t *testing.T, url string) (finish func() (string, error)) {
	t.Helper()
	resp, err := caller{}.open(t.Context(), url+"/hold")
	labtest.Must(t, err)
	t.Cleanup(func() { resp.Body.Close() })
	return func() (string, error) {
		body, err := io.ReadAll(resp.Body)
		return string(body), err
	}
}
