package component

import (
	"net/url"

	"github.com/spf13/cobra"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/storage/wal"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

func newEtcdCommand() *cobra.Command {
	return &cobra.Command{
		Use:  string(lab.Etcd),
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return runEtcd() },
	}
}

// runEtcd runs a single member whose data need not outlive it. It opens no port:
// the private directory around its socket is what keeps others out.
func runEtcd() error {
	// Two segments are allocated ahead, of 64 MB each by default.
	wal.SegmentSizeBytes = 8 << 20

	cfg := embed.NewConfig()
	cfg.Dir = "etcd"
	cfg.ListenClientUrls = []url.URL{{Scheme: "unix", Host: lab.EtcdSocket}}
	cfg.ListenPeerUrls = nil
	cfg.EnableGRPCGateway = false
	cfg.UnsafeNoFsync = true
	cfg.LogLevel = "warn"
	// A lone member wins its election, but only after most of this timeout.
	cfg.ElectionMs = 5 * cfg.TickMs

	etcd, err := embed.StartEtcd(cfg)
	if err != nil {
		return err
	}
	defer etcd.Close()
	return <-etcd.Err()
}
