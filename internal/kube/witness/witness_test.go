package witness

import (
	"context"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

var onePod = []hold.Probe{{Pod: "a", Address: netip.MustParseAddrPort("198.18.0.1:80")}}

func dropped(ctx context.Context, _, _ string) (net.Conn, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func failing(err error) Dial {
	return func(context.Context, string, string) (net.Conn, error) { return nil, err }
}

func TestSilent(t *testing.T) {
	for name, c := range map[string]struct {
		dial   Dial
		silent bool
	}{
		"all packets are dropped":      {dropped, true},
		"the host is unreachable":      {failing(syscall.EHOSTUNREACH), true},
		"the port refuses":             {failing(syscall.ECONNREFUSED), false},
		"this process is out of files": {failing(syscall.EMFILE), false},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			silent := len(Silent(t.Context(), c.dial, onePod, hold.PeerSilence)) == 1
			if waited := time.Since(start) >= hold.PeerSilence; silent != c.silent || waited != c.silent {
				t.Errorf("when %s, silent is %v after %v", name, silent, time.Since(start))
			}
		})
	}
}

func TestPacketLossIsNoSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		random, lost := rand.New(rand.NewPCG(1, 2)), 0
		lossy := func(ctx context.Context, network, address string) (net.Conn, error) {
			mu.Lock()
			passes := random.Float64() < 0.95*0.95
			if !passes {
				lost++
			}
			mu.Unlock()
			if !passes {
				return dropped(ctx, network, address)
			}
			conn, other := net.Pipe()
			return conn, other.Close()
		}
		for range 5000 {
			if len(Silent(t.Context(), lossy, onePod, hold.ConfirmSilence)) > 0 {
				t.Fatal("a live address was found silent")
			}
		}
		if lost == 0 {
			t.Error("no probe was lost")
		}
	})
}

func TestAKubeletThatIsTooBusyForTLSIsNotSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		busy := func(context.Context, string, string) (net.Conn, error) {
			conn, _ := net.Pipe()
			return conn, nil
		}
		if len(Silent(t.Context(), busy, []hold.Probe{{Node: "a"}}, hold.ConfirmSilence)) > 0 {
			t.Error("it was found silent")
		}
	})
}
