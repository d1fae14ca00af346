package main

import (
	"context"
	"fmt"
	"log"
	"net/netip"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// saveProfiles takes holdfast's CPU profile over turns of its own, since profiling costs CPU, and then its heap's.
func (a *testbed) saveProfiles(ctx context.Context, r row) error {
	if err := os.MkdirAll(a.profiles, 0o755); err != nil {
		return err
	}
	c := a.proxies[r.subject()]
	save := func(kind, page string) error {
		profile, err := lab.Get(ctx, fmt.Sprintf("http://%s/debug/pprof/%s", netip.AddrPortFrom(c.address, pprofPort), page))
		if err != nil {
			return err
		}
		path := filepath.Join(a.profiles, r.name+"."+kind+".pprof")
		log.Print("writing ", path)
		return os.WriteFile(path, []byte(profile), 0o644)
	}

	profiling, stop := context.WithCancel(ctx)
	var group errgroup.Group
	group.Go(func() error {
		defer stop()
		return save("cpu", "profile?seconds=5")
	})
	group.Go(func() (err error) {
		for err == nil && profiling.Err() == nil {
			_, err = a.takeTurn(ctx, r, c)
		}
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	return save("heap", "heap?gc=1")
}
