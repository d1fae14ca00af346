package health

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

func TestStateFollowsAnEndpointThatHangsAndRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		checker := Checker{
			Check:    table.HealthCheck{Interval: time.Minute, Timeout: time.Second, HealthyThreshold: 2, UnhealthyThreshold: 3},
			Endpoint: netip.MustParseAddrPort("127.0.0.1:80"),
			Dial: func(context.Context, string, string) (net.Conn, error) {
				client, server := net.Pipe()
				go func() {
					hangs := time.Since(began) > 90*time.Second && time.Since(began) < 330*time.Second
					if _, err := http.ReadRequest(bufio.NewReader(server)); err == nil && !hangs {
						fmt.Fprint(server, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
					}
				}()
				return client, nil
			},
		}
		ctx, stop := context.WithTimeout(t.Context(), time.Hour)
		defer stop()
		var changes string
		checker.Run(ctx, Unknown, func(s State, _ error) { changes += fmt.Sprintf("%s at %.0f, ", s, time.Since(began).Minutes()) })
		if want := "healthy at 0, unhealthy at 4, healthy at 7, "; changes != want {
			t.Errorf("by the minute: got %q, want %q", changes, want)
		}
	})
}
