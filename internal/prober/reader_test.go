package prober

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/prober/tenant"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errBusy = errors.New("429 Too Many Requests")

// testReader returns a reader of a tenant whose nth request ends as handle says, and a
// function that sends the attempts to list leases that are due.
func testReader(t *testing.T, handle func(ctx context.Context, n int32) error) (*reader, func(time.Time) time.Time) {
	var requests atomic.Int32
	r := newReader(fakeTenant(func(ctx context.Context) (time.Time, error) { return time.Now(), handle(ctx, requests.Add(1)) }).connect, newReadQueue(func() int { return 0 }), time.Hour)
	t.Cleanup(r.close)
	verdict := hold.Verdict{Renewal: 10 * time.Second}
	verdict.Next.Read[hold.ReadLeases] = time.Unix(1, 0)
	return r, func(now time.Time) time.Time { return r.send(t.Context(), tenant.Tenant{}, verdict, now) }
}

func expectAnswer(t *testing.T, r *reader, wantErr, wantFinal bool) {
	t.Helper()
	a := <-r.answers
	if _, final := r.accept(a); (a.err != nil) != wantErr || final != wantFinal {
		t.Fatalf("got the error %v, final %t; want an error %t, final %t", a.err, final, wantErr, wantFinal)
	}
}

func TestLaterAttemptOvertakesAHungRequest(t *testing.T) {
	hanging, abandoned := make(chan struct{}), make(chan struct{})
	r, send := testReader(t, func(ctx context.Context, n int32) error {
		if n == 1 {
			close(hanging)
			<-ctx.Done()
			close(abandoned)
		}
		return map[int32]error{1: ctx.Err(), 2: errBusy}[n]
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
		r, send := testReader(t, func(_ context.Context, n int32) error {
			if n <= failures {
				return errBusy
			}
			return nil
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

func TestAListStandsInForAPing(t *testing.T) {
	const ms = time.Millisecond
	for listIn, want := range map[time.Duration][2]time.Duration{ // from when the ping was due: the list, and the ping
		-5000 * ms: {-5000 * ms, 0},
		0:          {0, 1000 * ms},
		500 * ms:   {500 * ms, 1500 * ms},
		2000 * ms:  {0, 1000 * ms},
		5000 * ms:  {5000 * ms, 0},
	} {
		var next hold.Schedule
		now := time.Now()
		next.Read[hold.ReadPing], next.Read[hold.ReadLeases] = now, now.Add(listIn)
		next = mergePing(next, 10*time.Second)
		if got := [2]time.Duration{next.Read[hold.ReadLeases].Sub(now), next.Read[hold.ReadPing].Sub(now)}; got != want {
			t.Errorf("with a list due %v after the ping, got %v, want %v", listIn, got, want)
		}
	}
}
