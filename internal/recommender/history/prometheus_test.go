package history

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/prometheus"
	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

var noon = time.Date(2024, 3, 1, 12, 0, 0, 0, time.UTC)

func minute(n float64) time.Time { return noon.Add(time.Duration(n * float64(time.Minute))) }

// scrape is just before a minute. One on the edge of a step would be in both steps
// for Prometheus 2, and in one for Prometheus 3.
func scrape(n float64) time.Time { return minute(n).Add(-time.Second) }

// run is a container that is scraped each 15 s between two minutes after noon.
func run(namespace, pod, name string, from, to, cores float64, bytes int64, labels ...string) prometheus.Container {
	c := prometheus.Container{
		Namespace: namespace, Pod: pod, Name: name, Labels: map[string]string{},
		From: scrape(from), To: scrape(to), Every: 15 * time.Second, Usage: prometheus.Steady(cores, bytes),
	}
	for pair := range slices.Chunk(labels, 2) {
		c.Labels[pair[0]] = pair[1]
	}
	return c
}

// describe gives each sample as minute:millicores:bytes.
func describe(samples []sizing.Sample) string {
	var words []string
	for _, s := range samples {
		words = append(words, fmt.Sprintf("%g:%d:%d", s.At.Sub(noon).Minutes(), s.CPU, s.Memory))
	}
	return strings.Join(words, " ")
}

func TestAgainstAPrometheusServer(t *testing.T) {
	const odd = `a"}|.*\`
	spike := run("spike", "p", "app", 0, 3, 0, 0)
	spike.Usage = func(at time.Time) (float64, int64) {
		if at.Equal(scrape(1.25)) {
			return 0.1, 900
		}
		return 0.1, 100
	}
	slow := run("slow", "p", "app", 0, 8, 0.3, 100)
	slow.Every = 2 * time.Minute
	const longMinutes = 12_000
	long := run("long", "p", "app", -longMinutes, 0, 0.2, 100)
	long.Every = time.Minute
	containers := []prometheus.Container{
		spike, slow, long,
		run("shop", "web-7d9f8b6c5d-x2k4p", "app", 0, 2, 0.25, 100, "job", "kubelet"),
		run("shop", "web-7d9f8b6c5d-x2k4p", "app", 0, 2, 0.25, 100, "job", "cadvisor"),
		run("shop", "web-7d9f8b6c5d-x2k4p", "POD", 0, 2, 9, 9),
		run("shop", "web-7d9f8b6c5d-x2k4p", "", 0, 2, 9, 9),
		run("shop", "web-55bb66cc77-zzzzz", "app", 1.25, 3, 0.5, 200),
		run("shop", "web-55bb66cc77-zzzzz", "proxy", 2.25, 3, 0.001, 7),
		run("shop", "web-api-7d9f8b6c5d-x2k4p", "app", 0, 1, 3, 300),
		run("shop", "web-0", "app", 0, 1, 4, 400),
		run("restart", "p", "app", 0, 1.25, 1, 500, "id", "first"),
		run("restart", "p", "app", 1.5, 3, 0.2, 100, "id", "second"),
		run("clusters", "p", "app", 0, 1, 1, 100, "cluster", "a"),
		run("clusters", "p", "app", 0, 1, 2, 200, "cluster", "b"),
		run(odd, odd, "app", 0, 1, 1, 100),
		run(odd, "other", "app", 0, 1, 1, 100),
	}
	var many []string
	for i := range podsPerRequest + 1 {
		many = append(many, fmt.Sprint("db-", i))
		containers = append(containers, run("many", many[i], "db", 0, 1, 1, 100))
	}
	url := prometheus.StartWith(t, slices.Concat(prometheus.Usage(slices.Concat(containers, clusterContainers(), shortLivedContainers())...), cadvisorSeries()))
	t.Run("clusters", func(t *testing.T) { testClusters(t, url) })
	t.Run("short-lived pods", func(t *testing.T) { testShortLivedPods(t, url) })
	t.Run("lag", func(t *testing.T) { testLag(t, url) })
	connect := func(t *testing.T, selector string) *Prometheus {
		p, err := NewPrometheus(PrometheusOptions{URL: url, Selector: selector, Warn: func(w string) { t.Error(w) }})
		labtest.Must(t, err)
		return p
	}

	for name, c := range map[string]struct {
		selector string
		query    Query
		want     string
	}{
		"a Deployment's pods, each container once": {
			query: Query{Namespace: "shop", Workload: Workload{"Deployment", "web"}, Pods: []string{"web-55bb66cc77-zzzzz"}},
			want: "web-55bb66cc77-zzzzz/app 2:500:200 3:500:200; web-55bb66cc77-zzzzz/proxy 3:1:7; " +
				"web-7d9f8b6c5d-x2k4p/app 1:250:100 2:250:100",
		},
		"a peak between steps":     {query: Query{Namespace: "spike", Pods: []string{"p"}}, want: "p/app 1:100:100 2:100:900 3:100:100"},
		"a restart":                {query: Query{Namespace: "restart", Pods: []string{"p"}}, want: "p/app 1:1000:500 2:1000:500 3:200:100"},
		"scrapes rarer than steps": {query: Query{Namespace: "slow", Pods: []string{"p"}}, want: "p/app 2:300:100 4:300:100 6:300:100 8:300:100"},
		"one of two clusters":      {selector: "cluster=a", query: Query{Namespace: "clusters", Pods: []string{"p"}}, want: "p/app 1:1000:100"},
		"names like PromQL":        {query: Query{Namespace: odd, Pods: []string{odd}}, want: odd + "/app 1:1000:100"},
		"no pods":                  {query: Query{Namespace: "shop", Workload: Workload{"Rollout", "web"}}},
	} {
		t.Run(name, func(t *testing.T) {
			c.query.From, c.query.To = noon, minute(20)
			series, err := connect(t, c.selector).Containers(t.Context(), c.query)
			labtest.Must(t, err)
			var got []string
			for _, s := range series {
				got = append(got, s.Pod+"/"+s.Container+" "+describe(s.Samples))
			}
			if got := strings.Join(got, "; "); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}

	t.Run("two clusters are not mixed", func(t *testing.T) {
		_, err := connect(t, "").Containers(t.Context(), Query{Namespace: "clusters", Pods: []string{"p"}, From: noon, To: minute(5)})
		wantError(t, err, "several clusters")
	})

	t.Run("more pods than one request has", func(t *testing.T) {
		series, err := connect(t, "").Containers(t.Context(), Query{Namespace: "many", Pods: many, From: noon, To: minute(5)})
		if err != nil || len(series) != len(many) {
			t.Errorf("got %d series, %v", len(series), err)
		}
	})

	for limit, step := range map[int]int{maxSamples: 1, longMinutes / 3: 4} {
		t.Run(fmt.Sprint("more steps than Prometheus allows, in at most ", limit), func(t *testing.T) {
			p := connect(t, "")
			p.maxSamples = limit
			series, err := p.Containers(t.Context(), Query{Namespace: "long", Pods: []string{"p"}, From: minute(-longMinutes), To: noon})
			labtest.Must(t, err)
			var want []sizing.Sample
			for n := step - longMinutes; n <= 0; n += step {
				want = append(want, sizing.Sample{At: minute(float64(n)), CPU: 200, Memory: 100})
			}
			if len(series) != 1 || !slices.Equal(series[0].Samples, want) {
				t.Errorf("got %.300s", fmt.Sprint(series))
			}
		})
	}

	t.Run("a misspelt namespace beside a right one", func(t *testing.T) {
		_, err := connect(t, "").Survey(t.Context(), Selection{Namespaces: []string{"shop", "spkie"}, From: noon, To: minute(20)})
		wantError(t, err, "of a container in spkie; it has them in")
		wantError(t, err, "spike")
	})

	t.Run("a survey", func(t *testing.T) {
		source, err := connect(t, "").Survey(t.Context(), Selection{Namespaces: []string{"shop"}, From: noon, To: minute(20)})
		labtest.Must(t, err)
		const want = `shop/web(Deployment)/app 1:250:100 2:500:200 2:250:100 3:500:200
shop/web(Deployment)/proxy 3:1:7
shop/web(StatefulSet)/app 1:4000:400
shop/web-api/app 1:3000:300`
		if got := describeSource(t, source); got != want {
			t.Errorf("got\n%s\nwant\n%s", got, want)
		}
	})
}

// shortLivedContainers are 300 pods of ten minutes over two weeks, each of a name of its own.
func shortLivedContainers() (containers []prometheus.Container) {
	for i := range 300 {
		from := float64(-67 * (i + 1))
		containers = append(containers, run("ci", fmt.Sprintf("runner-%d-build", i), "app", from, from+10, 1, int64(i)))
	}
	return containers
}

func testShortLivedPods(t *testing.T, url string) {
	requests := 0
	p, err := NewPrometheus(PrometheusOptions{URL: url, Progress: func() { requests++ }})
	labtest.Must(t, err)
	source, err := p.Survey(t.Context(), Selection{Namespaces: []string{"ci"}, From: noon.AddDate(0, 0, -14), To: noon})
	labtest.Must(t, err)
	for _, entry := range source {
		series, err := entry.Load(t.Context())
		labtest.Must(t, err)
		if s := series[0].Samples; len(s) != 11 || s[10].CPU != 1000 || entry.Workload != fmt.Sprintf("runner-%d-build", s[10].Memory) {
			t.Fatalf("%s has %s", entry.Workload, describe(s))
		}
	}
	if len(source) != 300 || requests > 8 {
		t.Errorf("%d workloads took %d requests", len(source), requests)
	}
}

func TestPassingFailuresAreRetried(t *testing.T) {
	for name, fail := range map[string]func(http.ResponseWriter){
		"429": func(w http.ResponseWriter) { w.WriteHeader(http.StatusTooManyRequests) },
		"502": func(w http.ResponseWriter) { w.WriteHeader(http.StatusBadGateway) },
		"503": func(w http.ResponseWriter) { w.WriteHeader(http.StatusServiceUnavailable) },
		"cut": func(w http.ResponseWriter) { w.Header().Set("Content-Length", "100") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var requests atomic.Int32
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if requests.Add(1) == 1 {
					fail(w)
				} else if r.FormValue("query") != "" {
					fmt.Fprint(w, `{"status":"success","data":{"resultType":"matrix","result":[]}}`)
				}
			}))
			defer server.Close()
			labtest.Must(t, ask(t, PrometheusOptions{URL: server.URL}))
		})
	}
}

func TestRetryAfter(t *testing.T) {
	for value, want := range map[string]time.Duration{"": 0, "soon": 0, "3": 3 * time.Second, "99999999999": longestPause, "Fri, 01 Jan 2100 00:00:00 GMT": longestPause} {
		if got := retryAfter(http.Header{"Retry-After": {value}}); got != want {
			t.Errorf("%q is %v, want %v", value, got, want)
		}
	}
}

func describeSource(t testing.TB, source Source) string {
	t.Helper()
	var lines []string
	for _, entry := range source {
		series, err := entry.Load(t.Context())
		labtest.Must(t, err)
		for _, s := range series {
			lines = append(lines, s.Name+" "+describe(s.Samples))
		}
	}
	return strings.Join(lines, "\n")
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want %s", err, want)
	}
}

func ask(t *testing.T, o PrometheusOptions) error {
	t.Helper()
	p, err := NewPrometheus(o)
	if err == nil {
		_, err = p.Containers(t.Context(), Query{Namespace: "n", Pods: []string{"p"}, From: noon, To: minute(5)})
	}
	return err
}

func TestEachRequestIsProgress(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"status":"success","data":{"resultType":"matrix","result":[]}}`)
	}))
	defer server.Close()
	requests := 0
	labtest.Must(t, ask(t, PrometheusOptions{URL: server.URL, Progress: func() { requests++ }}))
	if requests != 2 {
		t.Errorf("%d requests were reported, want one for CPU and one for memory", requests)
	}
}

func TestCredentialsAreSent(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"status":"success","warnings":["%s %s %s"],"data":{"resultType":"matrix","result":[]}}`,
			r.URL.Path, r.Header.Get("Authorization"), r.Header.Get("X-Scope-OrgID"))
	}))
	defer server.Close()
	ca, token := filepath.Join(t.TempDir(), "ca"), filepath.Join(t.TempDir(), "token")
	labtest.Must(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	labtest.Must(t, os.WriteFile(token, []byte("abc\n"), 0o600))

	for want, o := range map[string]PrometheusOptions{
		`"/sub/api/v1/query_range Bearer abc team"`: {URL: server.URL + "/sub/", TokenFile: token, Headers: []string{"X-Scope-OrgID: team"}},
		`"/api/v1/query_range Basic YTpi "`:         {URL: strings.Replace(server.URL, "//", "//a:b@", 1)},
	} {
		var got []string
		o.CAFile, o.Warn = ca, func(w string) { got = append(got, w) }
		if err := ask(t, o); err != nil || !slices.Equal(got, []string{want}) {
			t.Errorf("got %v, %v; want %s", got, err, want)
		}
	}
	wantError(t, ask(t, PrometheusOptions{URL: server.URL}), "certificate")
}

func TestErrorsNameTheCauseAndNoSecret(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch strings.Split(r.URL.Path, "/")[1] {
		case "denied":
			http.Error(w, "secret is wrong", http.StatusUnauthorized)
		case "moved":
			http.Redirect(w, r, "/followed", http.StatusFound)
		case "page":
			fmt.Fprint(w, "<html>")
		case "slow":
			_ = r.ParseForm() // Until the body is read, the client's leaving goes unnoticed.
			<-r.Context().Done()
		default:
			t.Errorf("%s was requested", r.URL.Path)
		}
	}))
	defer server.Close()
	at := func(path string) string {
		return strings.Replace(server.URL, "//", "//secret:secret@", 1) + path + "?key=secret"
	}
	for _, c := range []struct {
		options PrometheusOptions
		want    string
	}{
		{PrometheusOptions{URL: at("/denied")}, "401"},
		{PrometheusOptions{URL: at("/moved")}, "redirects"},
		{PrometheusOptions{URL: at("/page")}, "not that of a Prometheus"},
		{PrometheusOptions{URL: at("/slow"), Timeout: 50 * time.Millisecond}, "--prometheus-timeout"},
		{PrometheusOptions{URL: "http://user:secret%@127.0.0.1"}, "must be a URL"},
		{PrometheusOptions{URL: "http://127.0.0.1:1/secret@127.0.0.1"}, "must be a URL"},
		{PrometheusOptions{URL: server.URL, Headers: []string{"Authorization secret"}}, "header number 1"},
		{PrometheusOptions{URL: server.URL, Selector: `a="b"} or up{c="d"`}, `expected label="value"`},
		{PrometheusOptions{URL: server.URL, Step: time.Millisecond}, "whole seconds"},
	} {
		err := ask(t, c.options)
		wantError(t, err, c.want)
		if strings.Contains(fmt.Sprint(err), "secret") {
			t.Errorf("%v has a secret", err)
		}
	}
}

func FuzzSelector(f *testing.F) {
	f.Add(`{cluster="a", job=~"x|\"y",env!=prod}`)
	f.Fuzz(func(t *testing.T, text string) {
		matchers, err := parseSelector(text)
		if err != nil {
			return
		}
		again, err := parseSelector(selector(matchers))
		if err != nil || !slices.Equal(again, matchers) {
			t.Errorf("%v came back as %v, %v", matchers, again, err)
		}
	})
}
