package machine

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"sync/atomic"

	"github.com/holdfast-k8s/holdfast/internal/lab/programs"
)

// A Counter counts the connections of the lab's processes that a port of a machine accepts.
type Counter struct{ table string }

var (
	counters       atomic.Int32
	countedPackets = regexp.MustCompile(`counter packets (\d+)`)
)

// CountAccepted starts a Counter.
func (l Link) CountAccepted(ctx context.Context, port uint16) (Counter, error) {
	c := Counter{fmt.Sprint("counter", counters.Add(1))}
	return c, nft(ctx, fmt.Sprintf(`table ip %s {
chain accepted { type filter hook input priority filter;
ip saddr %s tcp sport %d tcp flags & (syn | ack) == syn | ack counter
}
}`, c.table, l.Addr, port))
}

// Value returns the count so far.
func (c Counter) Value(ctx context.Context) (int, error) {
	table, err := programs.Run(ctx, "", "nft", "list", "table", "ip", c.table)
	if err != nil {
		return 0, err
	}
	match := countedPackets.FindStringSubmatch(table)
	if match == nil {
		return 0, fmt.Errorf("no counter is in %q", table)
	}
	return strconv.Atoi(match[1])
}
