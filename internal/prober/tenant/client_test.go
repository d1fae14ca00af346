package tenant

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
)

func clientOf(t *testing.T, handler http.HandlerFunc) *Client {
	server := httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	ca := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	client := kubetest.Must(NewClient(Access{Kubeconfig: kubeconfig(fmt.Sprintf("server: %q, certificate-authority-data: %s", server.URL+"/prefix", ca), "token: t")}))
	t.Cleanup(client.Close)
	return client
}

func TestListLeasesTakesTheStampOfTheRenewal(t *testing.T) {
	renewed := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	entry := func(at time.Time, fields string) metav1.ManagedFieldsEntry {
		return metav1.ManagedFieldsEntry{Time: new(metav1.NewTime(at)), FieldsV1: metav1.NewFieldsV1(fields)}
	}
	body := encodeLeases(coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: "a", ManagedFields: []metav1.ManagedFieldsEntry{
			entry(renewed.Add(time.Minute), `{"f:metadata":{"f:labels":{}}}`),
			entry(renewed, `{"f:spec":{"f:renewTime":{}}}`),
		}},
		Spec: coordinationv1.LeaseSpec{RenewTime: new(metav1.NewMicroTime(renewed.Add(time.Hour))), LeaseDurationSeconds: new(int32(40))},
	}, coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: "bare"}})

	list, err := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/prefix"+leasesPath || r.Header.Get("Authorization") != "Bearer t" {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Date", renewed.Add(2*time.Minute).Format(http.TimeFormat))
		_, _ = w.Write(body)
	}).ListLeases(t.Context())
	if err != nil || len(list.Leases) != 2 {
		t.Fatalf("got %v, %v", list, err)
	}
	if a := list.Leases[0]; !a.WriteTime.Equal(renewed) || !a.RenewTime.Equal(renewed.Add(time.Hour)) || a.Duration != 40*time.Second {
		t.Errorf("got %v", a)
	}
	if bare := list.Leases[1]; !bare.WriteTime.IsZero() || !bare.RenewTime.IsZero() || bare.Duration != 0 {
		t.Errorf("got %v", bare)
	}
	if !list.Date.Equal(renewed.Add(2 * time.Minute)) {
		t.Errorf("Date = %v", list.Date)
	}
}

func TestOnlyOKIsAnAnswer(t *testing.T) {
	for _, status := range []int{http.StatusFound, http.StatusUnauthorized, http.StatusForbidden, http.StatusTooManyRequests, http.StatusBadGateway} {
		_, err := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/elsewhere" {
				w.Header().Set("Location", "/elsewhere")
				w.WriteHeader(status)
			}
			_, _ = w.Write(encodeLeases())
		}).Ping(t.Context())
		if err == nil || !strings.Contains(err.Error(), http.StatusText(status)) {
			t.Errorf("%d: got %v", status, err)
		}
		if refused := status == http.StatusUnauthorized || status == http.StatusForbidden; refused != (Failure(err) == hold.Unauthorized) {
			t.Errorf("%d: got failure %v", status, Failure(err))
		}
	}
}

func TestRetryAfter(t *testing.T) {
	for header, want := range map[string]time.Duration{"3": 3 * time.Second, "": 0, "-1": 0, "soon": 0, "99999999999999999999": 0} {
		_, err := clientOf(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", header)
			w.WriteHeader(http.StatusTooManyRequests)
		}).Ping(t.Context())
		if got := RetryAfter(err); err == nil || got != want {
			t.Errorf("Retry-After %q: got %v and %v, want %v", header, got, err, want)
		}
	}
}

func TestAMissingSecretIsUnauthorized(t *testing.T) {
	if _, err := NewClient(Access{Missing: "no Secret"}); Failure(err) != hold.Unauthorized || err.Error() != "no Secret" {
		t.Errorf("got %v", err)
	}
}
