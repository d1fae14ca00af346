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
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/holdfast-k8s/holdfast/api/networking/v1alpha1"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

func (r *rig) tryPolicy(name, annotations, settings string) error {
	return r.try("LBPolicy", name, "annotations: {"+annotations+"}", `spec: {targetRef: {group: "", kind: Service, name: web}, default: {`+settings+`}}`)
}

// policy applies one for the Service "web", and waits for its status. The gateway
// writes that only once it acts on the policy, so no test needs to wait any more.
func (r *rig) policy(name, annotations, settings, reason string) *v1alpha1.LBPolicy {
	r.Helper()
	r.Must(r.tryPolicy(name, annotations, settings))
	return r.awaitPolicy(name, reason)
}

func (r *rig) awaitPolicy(name, reason string) *v1alpha1.LBPolicy {
	r.Helper()
	var policy v1alpha1.LBPolicy
	r.Eventually("policy "+name+" to be "+reason, func(ctx context.Context) error {
		if err := r.get(ctx, name, &policy); err != nil {
			return err
		}
		return checkCondition(&policy, policy.Status.Conditions, v1alpha1.ConditionAttached, reason)
	})
	return &policy
}

func testPolicyValidation(r *rig) {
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
		if err := r.tryPolicy("p", "", settings); !apierrors.IsInvalid(err) || !strings.Contains(err.Error(), blamed) {
			r.Errorf("%s: got %v, want it refused for %q", settings, err, blamed)
		}
	}
	r.Must(r.tryPolicy("p", "", `timeoutSec: 2147483647, connectionDrainingTimeoutSec: 0, logging: {disable: false, sampleRate: 0},
  healthCheck: {type: HTTP2, port: 65535, requestPath: "/a?b=c", checkIntervalSec: 5, timeoutSec: 5, healthyThreshold: 1, unhealthyThreshold: 10},
  sessionAffinity: {affinityType: GENERATED_COOKIE, affinityCookieTtlSec: 86400}`))
}

func testPolicyStatus(r *rig) {
	first := r.policy("a", "", ``, "TargetNotFound")
	backends := newBackends(r.T)
	url := r.serve(backends...)
	r.awaitPolicy("a", "Attached")
	r.policy("b", "", `timeoutSec: 60`, "Conflicted")
	r.Must(r.client.Delete(r.Context(), first))
	r.awaitPolicy("b", "Attached")

	const byHeader = `sessionAffinity: {affinityType: HEADER_FIELD}`
	invalid := r.policy("b", "", byHeader, "Invalid")
	if message := invalid.Status.Conditions[0].Message; !strings.Contains(message, v1alpha1.AffinityHeaderAnnotation) {
		r.Errorf("%q does not name the missing annotation", message)
	}
	awaitAnswers(r.T, url, backends...)
	// An annotation is no new generation, and must be noticed all the same.
	r.policy("b", v1alpha1.AffinityHeaderAnnotation+": X-User", byHeader, "Attached")
}

func testHealthCheck(r *rig) {
	a, b := newBackend(r.T), newBackend(r.T)
	a.sick.Store(true)
	url := r.serve(a, b) // Without a policy nothing is checked.

	r.policy("p", "", `healthCheck: {requestPath: /healthz, checkIntervalSec: 1}`, "Attached")
	awaitAnswers(r.T, url, b)
	b.sick.Store(true)
	awaitStatus(r.T, url, http.StatusServiceUnavailable)
	a.sick.Store(false)
	awaitAnswers(r.T, url, a)
}

func testTimeout(r *rig) {
	url := r.serve(newBackend(r.T))
	r.policy("p", "", `timeoutSec: 1`, "Attached")
	start := time.Now()
	answer, err := caller{}.ask(r.Context(), url+"/silent")
	if took := time.Since(start); answer != "504" || took < time.Second {
		r.Errorf("got %q, %v after %s, want 504 after a second", answer, err, took)
	}
}

func testDraining(r *rig) {
	a, b, c := newBackend(r.T), newBackend(r.T), newBackend(r.T)
	url := r.serve(a)
	finish := hold(r.T, url)
	r.endpoints(b)
	awaitAnswers(r.T, url, b)
	close(a.release)
	if answer, err := finish(); answer != a.name || err != nil {
		r.Errorf("without a policy, a request to a removed endpoint got %q, %v", answer, err)
	}

	r.policy("p", "", `connectionDrainingTimeoutSec: 1`, "Attached")
	finish = hold(r.T, url)
	removed := time.Now()
	r.endpoints(c)
	if _, err := finish(); !errors.Is(err, io.ErrUnexpectedEOF) || time.Since(removed) < time.Second {
		r.Errorf("with one, it ended with %v after %s, want it cut after a second", err, time.Since(removed))
	}
}

func testAffinity(r *rig) {
	url := r.serve(newBackends(r.T)...)
	names := fmt.Sprintf("%s: X-User, %s: session", v1alpha1.AffinityHeaderAnnotation, v1alpha1.AffinityCookieAnnotation)
	byAddress := func(int) caller { return caller{from: newAddress()} }
	for affinity, newCaller := range map[v1alpha1.AffinityType]func(i int) caller{
		v1alpha1.AffinityClientIP:      byAddress,
		v1alpha1.AffinityClientIPProto: byAddress,
		v1alpha1.AffinityHeaderField:   func(i int) caller { return caller{header: http.Header{"X-User": {fmt.Sprint(i)}}} },
		v1alpha1.AffinityHTTPCookie:    func(i int) caller { return caller{header: http.Header{"Cookie": {fmt.Sprint("session=", i)}}} },
		v1alpha1.AffinityGeneratedCookie: func(int) caller {
			jar, err := cookiejar.New(nil)
			r.Must(err)
			return caller{cookies: jar}
		},
	} {
		r.policy("p", names, fmt.Sprintf(`sessionAffinity: {affinityType: %s}`, affinity), "Attached")
		used := sets.New[string]()
		for i := 0; used.Len() < 2; i++ {
			answers, err := newCaller(i).survey(r.Context(), url)
			if err != nil || answers.Len() != 1 {
				r.Fatalf("%s: one client was answered by %v (%v)", affinity, sets.List(answers), err)
			}
			if used = used.Union(answers); i == 50 {
				r.Fatalf("%s: all clients were answered by %v", affinity, sets.List(used))
			}
		}
	}

	// Each request here has a port of its own, so these two do not hold it.
	for _, affinity := range []v1alpha1.AffinityType{v1alpha1.AffinityClientIPPortProto, v1alpha1.AffinityNone} {
		r.policy("p", names, fmt.Sprintf(`sessionAffinity: {affinityType: %s}`, affinity), "Attached")
		if answers, err := (caller{}).survey(r.Context(), url); err != nil || answers.Len() < 2 {
			r.Errorf("%s: a client was answered by %v (%v)", affinity, sets.List(answers), err)
		}
	}
}

func testAccessLog(r *rig, logPath string) {
	url := r.serve(newBackend(r.T))
	visit := func(path string) {
		_, err := caller{}.ask(r.Context(), url+path)
		r.Must(err)
	}
	visit("/unlogged-without-policy")
	r.policy("p", "", `logging: {disable: true}`, "Attached")
	visit("/unlogged-when-disabled")
	r.policy("p", "", `logging: {sampleRate: 0}`, "Attached")
	visit("/unlogged-at-rate-zero")
	r.policy("p", "", `logging: {disable: false}`, "Attached")
	visit("/in-the-log")

	r.Eventually("the access log", func(context.Context) error {
		for line := range bytes.Lines([]byte(labtest.ReadFile(r, logPath))) {
			if bytes.Contains(line, []byte("/unlogged")) {
				r.Fatalf("it has %s", line)
			}
			if bytes.Contains(line, []byte("/in-the-log")) && json.Valid(line) {
				return nil
			}
		}
		return errors.New("it has no line of JSON for the request")
	})
}
