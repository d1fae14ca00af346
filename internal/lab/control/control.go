// Package control lets one command cause faults in a lab that another is running. The
// two meet in a private [Dir], and exchange one JSON request and response over a Unix
// socket there.
package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
)

// An Outcome is the state of one cluster after a request.
type Outcome struct {
	Cluster       string
	Nodes, CutOff int
	// Targets are the nodes, or the pod, that it was done to.
	Targets []string
}

type response struct {
	Outcomes []Outcome
	Error    string
}

// Serve answers requests until ctx ends, and closes the listener. While clusters is nil it
// refuses them: one that waited could take effect long after its sender had given up.
func Serve(ctx context.Context, listener net.Listener, clusters *atomic.Pointer[Clusters]) error {
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { listener.Close() })
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return nil
		}
		if err != nil {
			return err
		}
		wg.Go(func() { answer(ctx, conn, clusters.Load()) })
	}
}

func answer(ctx context.Context, conn net.Conn, clusters *Clusters) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	var req Request
	var resp response
	err := json.NewDecoder(conn).Decode(&req)
	if err == nil && clusters == nil {
		err = errors.New("the lab is still starting; try again when it says that it is up")
	} else if err == nil {
		resp.Outcomes, err = clusters.do(ctx, req)
	}
	if err != nil {
		resp.Error = err.Error()
	}
	_ = json.NewEncoder(conn).Encode(resp) // If this fails there is nobody left to tell.
}

// Send has the lab that runs in the directory carry out a request.
func (d Dir) Send(ctx context.Context, req Request) ([]Outcome, error) {
	conn, err := d.dial(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if err := json.NewEncoder(conn).Encode(req); err != nil {
		return nil, fmt.Errorf("write to the lab: %w", err)
	}
	var resp response
	if err := json.NewDecoder(conn).Decode(&resp); err != nil {
		return nil, fmt.Errorf("the lab did not answer: %w", err)
	}
	if resp.Error != "" {
		return resp.Outcomes, errors.New(resp.Error)
	}
	return resp.Outcomes, nil
}
