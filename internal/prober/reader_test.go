package prober

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/prober/tenant"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// serve returns a reader of a tenant whose nth request is answered with a list
// unless handle returns true, and a function that sends what is due for a look.
func serve(t *testing.T, handle func(n int32, w http.ResponseWriter, r *http.Request) bool) (*reader, func(time.Time) time.Time) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !handle(requests.Add(1), w, r) {
			_ = protobuf.NewSerializer(nil, nil).Encode(&coordinationv1.LeaseList{TypeMeta: metav1.TypeMeta{Kind: "LeaseList"}}, w)
		}
	}))
	t.Cleanup(server.Close)
	subject := tenant.Tenant{Access: tenant.Access{Kubeconfig: fmt.Sprintf(
		`{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: k}}], clusters: [{name: k, cluster: {server: %q}}]}`, server.URL)}}

	r := newReader(time.Hour)
	t.Cleanup(r.close)
	verdict := hold.Verdict{Renewal: 10 * time.Second}
	verdict.Next.Read[hold.ReadLeases] = time.Unix(1, 0)
	return r, func(now time.Time) time.Time { return r.send(t.Context(), subject, verdict, now) }
}

func expectAnswer(t *testing.T, r *reader, wantErr, wantFinal bool) {
	t.Helper()
	a := <-r.answers
	if _, final := r.accept(a); (a.err != nil) != wantErr || final != wantFinal {
		t.Fatalf("got the error %v, final %t; want an error %t, final %t", a.err, final, wantErr, wantFinal)
	}
}

func TestLaterAttemptOvertakesAHungLook(t *testing.T) {
	hanging, abandoned := make(chan struct{}), make(chan struct{})
	r, send := serve(t, func(n int32, w http.ResponseWriter, req *http.Request) bool {
		switch n {
		case 1:
			close(hanging)
			<-req.Context().Done()
			close(abandoned)
		case 2:
			w.WriteHeader(http.StatusTooManyRequests)
		}
		return n <= 2
	})

	now := time.Now()
	second := send(now)
	if wait := second.Sub(now); wait != 2500*time.Millisecond {
		t.Fatalf("the second attempt is due after %v, want a quarter of a renewal", wait)
	}
	<-hanging
	if again := send(now.Add(time.Second)); !again.Equal(second) {
		t.Fatalf("an early call moved the second attempt by %v", again.Sub(second))
	}
	third := send(second)
	expectAnswer(t, r, true, false) // the first may be merely slow
	send(third)
	expectAnswer(t, r, false, true)
	<-abandoned
}

func TestOneErrorIsRetriedAtOnce(t *testing.T) {
	for failures := range int32(3) {
		r, send := serve(t, func(n int32, w http.ResponseWriter, _ *http.Request) bool {
			if n <= failures {
				w.WriteHeader(http.StatusTooManyRequests)
			}
			return n <= failures
		})
		now := time.Now()
		send(now)
		if failures > 0 {
			expectAnswer(t, r, true, false)
			send(now)
		}
		expectAnswer(t, r, failures == 2, true)
	}
}
