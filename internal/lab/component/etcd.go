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
		Use:  string(lab.Etcd) + " [URL...]",
		RunE: func(_ *cobra.Command, urls []string) error { return runEtcd(urls) },
	}
}

// runEtcd runs a single member whose data need not outlive it. It opens no port
// but for the URLs: the private directory around its socket keeps others out.
func runEtcd(urls []string) error {
	// Two segments are allocated ahead, of 64 MB each by default.
	wal.SegmentSizeBytes = 8 << 20

	cfg := embed.NewConfig()
	cfg.Dir = "etcd"
	cfg.ListenClientUrls = []url.URL{{Scheme: "unix", Host: lab.EtcdSocket}}
	for _, text := range urls {
		u, err := url.Parse(text)
		if err != nil {
			return err
		}
		cfg.ListenClientUrls = append(cfg.ListenClientUrls, *u)
	}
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
