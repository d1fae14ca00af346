package election

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
)

func TestWhileLeading(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, setLeading := Manual()
		ctx, stop := context.WithCancel(t.Context())
		terms := make(chan context.Context, 3)
		go func() {
			defer close(terms)
			e.WhileLeading(ctx, func(leading context.Context) {
				terms <- leading
				<-leading.Done()
			})
		}()
		if synctest.Wait(); len(terms) > 0 {
			t.Fatal("a standby acted")
		}

		setLeading(true)
		first := <-terms
		setLeading(false)
		<-first.Done()

		setLeading(true)
		second := <-terms
		stop()
		if synctest.Wait(); second.Err() != nil {
			t.Error("a leader that was told to stop could not finish its writes")
		}
		setLeading(false)
		if _, more := <-terms; more {
			t.Error("it led again after it had stopped")
		}
	})
}

func TestAStandbyTakesOverOnlyWhenTheLeaderHasStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stored atomic.Pointer[coordinationv1.Lease]
		start := func(cutOff *atomic.Bool) (*Elector, func()) {
			e, err := New(kubetest.Server(func(r *http.Request) (runtime.Object, error) {
				lease := stored.Load()
				switch update := new(coordinationv1.Lease); {
				case cutOff.Load():
					return nil, errors.New("no answer")
				case r.Method != http.MethodGet && json.NewDecoder(r.Body).Decode(update) == nil:
					if lease != nil && lease.ResourceVersion != update.ResourceVersion {
						return nil, apierrors.NewConflict(coordinationv1.Resource("leases"), "", nil)
					}
					update.ResourceVersion += "1"
					stored.Store(update)
					return update, nil
				case lease == nil:
					return nil, apierrors.NewNotFound(coordinationv1.Resource("leases"), "")
				}
				return lease, nil
			}).Config(), Config{types.NamespacedName{Namespace: "ns", Name: "lease"}, 8 * time.Second, 6 * time.Second, time.Second})
			if err != nil {
				t.Fatal(err)
			}
			ctx, stop := context.WithCancel(t.Context())
			go e.Run(ctx, func(ctx context.Context) { <-ctx.Done() })
			synctest.Wait()
			return e, stop
		}
		var cutOff, never atomic.Bool
		a, _ := start(&cutOff)
		b, stopB := start(&never)
		expect := func(after time.Duration, wantA, wantB bool) {
			t.Helper()
			time.Sleep(after)
			gotA, _ := a.Leading()
			if gotB, _ := b.Leading(); gotA != wantA || gotB != wantB {
				t.Fatalf("a leads: %v, b leads: %v", gotA, gotB)
			}
		}
		expect(time.Minute, true, false)
		cutOff.Store(true)
		expect(7*time.Second+time.Millisecond, false, false)
		expect(6*time.Second, false, true)
		cutOff.Store(false)
		expect(time.Minute, false, true)
		stopB()
		expect(3*time.Second, true, false) // sooner than the Lease expires
	})
}
