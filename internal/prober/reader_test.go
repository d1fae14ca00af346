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

	"github.com/holdfast-k8s/holdfast/internal/heartbeat"
	"github.com/holdfast-k8s/holdfast/internal/tenant"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestSecondAttemptOvertakesAHungLook(t *testing.T) {
	var requests atomic.Int32
	hanging, abandoned := make(chan struct{}), make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) == 1 {
			close(hanging)
			<-r.Context().Done()
			close(abandoned)
			return
		}
		_ = protobuf.NewSerializer(nil, nil).Encode(&coordinationv1.LeaseList{TypeMeta: metav1.TypeMeta{Kind: "LeaseList"}}, w)
	}))
	defer server.Close()
	subject := tenant.Tenant{Access: tenant.Access{Kubeconfig: fmt.Sprintf(
		`{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: k}}], clusters: [{name: k, cluster: {server: %q}}]}`, server.URL)}}

	r := newReader(time.Hour)
	defer r.close()
	now := time.Now()
	verdict := heartbeat.Verdict{Renewal: 10 * time.Second}
	verdict.Next.Read[heartbeat.ReadLeases] = now

	wake := r.send(t.Context(), subject, verdict, now)
	if want := now.Add(verdict.Renewal / 4); !wake.Equal(want) {
		t.Fatalf("the second attempt is due after %v, want %v", wake.Sub(now), want.Sub(now))
	}
	<-hanging
	if again := r.send(t.Context(), subject, verdict, now.Add(time.Second)); !again.Equal(wake) {
		t.Fatalf("an early call moved the second attempt by %v", again.Sub(wake))
	}
	r.send(t.Context(), subject, verdict, wake)

	if a := <-r.answers; a.err != nil || !r.accept(a) {
		t.Fatalf("the second attempt was not accepted: %v", a.err)
	}
	<-abandoned
	if n := requests.Load(); n != 2 {
		t.Errorf("%d requests, want 2", n)
	}
}
