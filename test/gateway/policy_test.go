package gateway

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"os"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/holdfast-k8s/holdfast/api/networking/v1alpha1"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

func (s *site) tryPolicy(name, annotations, settings string) error {
	return s.try("LBPolicy", name, "annotations: {"+annotations+"}", `spec: {targetRef: {group: "", kind: Service, name: web}, default: {`+settings+`}}`)
}

// policy applies one for the Service "web", and waits for its status. The gateway
// writes that only once it acts on the policy, so no test needs to wait any more.
func (s *site) policy(name, annotations, settings, reason string) *v1alpha1.LBPolicy {
	s.t.Helper()
	labtest.Must(s.t, s.tryPolicy(name, annotations, settings))
	return s.awaitPolicy(name, reason)
}

func (s *site) awaitPolicy(name, reason string) *v1alpha1.LBPolicy {
	s.t.Helper()
	var policy v1alpha1.LBPolicy
	labtest.Eventually(s.t, "policy "+name+" to be "+reason, func(ctx context.Context) error {
		if err := s.get(ctx, name, &policy); err != nil {
			return err
		}
		return checkCondition(&policy, policy.Status.Conditions, v1alpha1.ConditionAttached, reason)
	})
	return &policy
}

func testPolicyValidation(t *testing.T, s *site) {
	for settings, blamed := range map[string]string{
		`timeoutSec: 0`:                                     "timeoutSec",
		`timeoutSec: 2147483648`:                            "timeoutSec",
		`connectionDrainingTimeoutSec: 3601`:                "connectionDrainingTimeoutSec",
		`healthCheck: {type: TCP}`:                          "type",
		`healthCheck: {port: 65536}`:                        "port",
		`healthCheck: {requestPath: healthz}`:               "requestPath",
		`healthCheck: {healthyThreshold: 0}`:                "healthyThreshold",
		`healthCheck: {timeoutSec: 6}`:                      "must not exceed checkIntervalSec",
		`healthCheck: {timeoutSec: 3, checkIntervalSec: 2}`: "must not exceed checkIntervalSec",
		`sessionAffinity: {affinityType: STICKY}`:           "affinityType",
		`sessionAffinity: {affinityCookieTtlSec: 86401}`:    "affinityCookieTtlSec",
		`logging: {sampleRate: 1000001}`:                    "sampleRate",
		`logging: {disable: true, sampleRate: 1}`:           "while logging is disabled",
	} {
		if err := s.tryPolicy("p", "", settings); !apierrors.IsInvalid(err) || !strings.Contains(err.Error(), blamed) {
			t.Errorf("%s: got %v, want it refused for %q", settings, err, blamed)
		}
	}
	labtest.Must(t, s.tryPolicy("p", "", `timeoutSec: 2147483647, connectionDrainingTimeoutSec: 0, logging: {disable: false, sampleRate: 0},
  healthCheck: {type: HTTP2, port: 65535, requestPath: "/a?b=c", checkIntervalSec: 5, timeoutSec: 5, healthyThreshold: 1, unhealthyThreshold: 10},
  sessionAffinity: {affinityType: GENERATED_COOKIE, affinityCookieTtlSec: 86400}`))
}

func testPolicyStatus(t *testing.T, s *site) {
	first := s.policy("a", "", ``, "TargetNotFound")
	backends := newBackends(t)
	url := s.serve(backends...)
	s.awaitPolicy("a", "Attached")
	s.policy("b", "", `timeoutSec: 60`, "Conflicted")
	labtest.Must(t, s.client.Delete(t.Context(), first))
	s.awaitPolicy("b", "Attached")

	const byHeader = `sessionAffinity: {affinityType: HEADER_FIELD}`
	invalid := s.policy("b", "", byHeader, "Invalid")
	if message := invalid.Status.Conditions[0].Message; !strings.Contains(message, v1alpha1.AffinityHeaderAnnotation) {
		t.Errorf("%q does not name the missing annotation", message)
	}
	awaitAnswers(t, url, backends...)
	// An annotation is no new generation, and must be noticed all the same.
	s.policy("b", v1alpha1.AffinityHeaderAnnotation+": X-User", byHeader, "Attached")
}

func testHealthCheck(t *testing.T, s *site) {
	a, b := newBackend(t), newBackend(t)
	a.sick.Store(true)
	url := s.serve(a, b) // Without a policy nothing is checked.

	s.policy("p", "", `healthCheck: {requestPath: /healthz, checkIntervalSec: 1}`, "Attached")
	awaitAnswers(t, url, b)
	b.sick.Store(true)
	awaitStatus(t, url, http.StatusServiceUnavailable)
	a.sick.Store(false)
	awaitAnswers(t, url, a)
}

func testTimeout(t *testing.T, s *site) {
	url := s.serve(newBackend(t))
	s.policy("p", "", `timeoutSec: 1`, "Attached")
	start := time.Now()
	answer, err := visitor{}.ask(t.Context(), url+"/silent")
	if took := time.Since(start); answer != "504" || took < time.Second {
		t.Errorf("got %q, %v after %s, want 504 after a second", answer, err, took)
	}
}

func testDraining(t *testing.T, s *site) {
	a, b, c := newBackend(t), newBackend(t), newBackend(t)
	url := s.serve(a)
	finish := hold(t, url)
	s.endpoints(b)
	awaitAnswers(t, url, b)
	close(a.release)
	if answer, err := finish(); answer != a.name || err != nil {
		t.Errorf("without a policy, a request to a removed endpoint got %q, %v", answer, err)
	}

	s.policy("p", "", `connectionDrainingTimeoutSec: 1`, "Attached")
	finish = hold(t, url)
	removed := time.Now()
	s.endpoints(c)
	if _, err := finish(); !errors.Is(err, io.ErrUnexpectedEOF) || time.Since(removed) < time.Second {
		t.Errorf("with one, it ended with %v after %s, want it cut after a second", err, time.Since(removed))
	}
}

func testAffinity(t *testing.T, s *site) {
	url := s.serve(newBackends(t)...)
	names := fmt.Sprintf("%s: X-User, %s: session", v1alpha1.AffinityHeaderAnnotation, v1alpha1.AffinityCookieAnnotation)
	byAddress := func(int) visitor { return visitor{from: newAddress()} }
	for affinity, newVisitor := range map[v1alpha1.AffinityType]func(i int) visitor{
		v1alpha1.AffinityClientIP:      byAddress,
		v1alpha1.AffinityClientIPProto: byAddress,
		v1alpha1.AffinityHeaderField:   func(i int) visitor { return visitor{header: http.Header{"X-User": {fmt.Sprint(i)}}} },
		v1alpha1.AffinityHTTPCookie:    func(i int) visitor { return visitor{header: http.Header{"Cookie": {fmt.Sprint("session=", i)}}} },
		v1alpha1.AffinityGeneratedCookie: func(int) visitor {
			jar, err := cookiejar.New(nil)
			labtest.Must(t, err)
			return visitor{cookies: jar}
		},
	} {
		s.policy("p", names, fmt.Sprintf(`sessionAffinity: {affinityType: %s}`, affinity), "Attached")
		used := sets.New[string]()
		for i := 0; used.Len() < 2; i++ {
			answers, err := newVisitor(i).survey(t.Context(), url)
			if err != nil || answers.Len() != 1 {
				t.Fatalf("%s: one client was answered by %v (%v)", affinity, sets.List(answers), err)
			}
			if used = used.Union(answers); i == 50 {
				t.Fatalf("%s: all clients were answered by %v", affinity, sets.List(used))
			}
		}
	}

	// Each request here has a port of its own, so these two do not hold it.
	for _, affinity := range []v1alpha1.AffinityType{v1alpha1.AffinityClientIPPortProto, v1alpha1.AffinityNone} {
		s.policy("p", names, fmt.Sprintf(`sessionAffinity: {affinityType: %s}`, affinity), "Attached")
		if answers, err := (visitor{}).survey(t.Context(), url); err != nil || answers.Len() < 2 {
			t.Errorf("%s: a client was answered by %v (%v)", affinity, sets.List(answers), err)
		}
	}
}

func testAccessLog(t *testing.T, s *site, logPath string) {
	url := s.serve(newBackend(t))
	visit := func(path string) {
		_, err := visitor{}.ask(t.Context(), url+path)
		labtest.Must(t, err)
	}
	visit("/unlogged-without-policy")
	s.policy("p", "", `logging: {disable: true}`, "Attached")
	visit("/unlogged-when-disabled")
	s.policy("p", "", `logging: {sampleRate: 0}`, "Attached")
	visit("/unlogged-at-rate-zero")
	s.policy("p", "", `logging: {disable: false}`, "Attached")
	visit("/in-the-log")

	labtest.Eventually(t, "the access log", func(context.Context) error {
		log, err := os.ReadFile(logPath)
		labtest.Must(t, err)
		for line := range bytes.Lines(log) {
			if bytes.Contains(line, []byte("/unlogged")) {
				t.Fatalf("it has %s", line)
			}
			if bytes.Contains(line, []byte("/in-the-log")) && json.Valid(line) {
				return nil
			}
		}
		return errors.New("it has no line of JSON for the request")
	})
}
