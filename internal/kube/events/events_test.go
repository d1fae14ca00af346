package events

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
)

func TestEventsOutlastAnOutageAndFallBackOnTheLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		back := time.Now().Add(5 * time.Second)
		var written []string
		cluster := kubetest.Server(func(r *http.Request) (runtime.Object, error) {
			e := new(corev1.Event)
			if time.Now().Before(back) || r.Body == nil || json.NewDecoder(r.Body).Decode(e) != nil {
				return nil, errors.New("no answer")
			}
			if e.InvolvedObject.Namespace == "closed" {
				return nil, apierrors.NewForbidden(corev1.Resource("events"), "", nil)
			}
			written = append(written, fmt.Sprint(e.InvolvedObject.Name, ": ", e.Message))
			return e, nil
		}).Config()
		cluster.QPS, cluster.Burst = 0.05, 1 // Each request waits for longer than it may take.
		w := kubetest.Must(NewWriter(cluster, "test", types.NamespacedName{Namespace: "own", Name: "lease"}))
		for _, namespace := range []string{"open", "closed", "open"} {
			w.Send(Event{About: corev1.ObjectReference{Namespace: namespace, Name: "pod"}, Message: "short", LeaseMessage: "long"})
		}
		ctx, stop := context.WithTimeout(t.Context(), time.Hour)
		defer stop()
		w.Run(ctx)
		if want := []string{"pod: short", "lease: long", "pod: short"}; !slices.Equal(written, want) {
			t.Errorf("wrote %q, want %q", written, want)
		}
	})
}
