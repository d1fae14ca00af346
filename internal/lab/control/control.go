// Package control lets one command cut and heal the kubelets of a lab that another
// is running. The two meet in a private [Dir], and exchange one JSON request and
// response over a Unix socket there.
package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"

	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
)

// An Action is done to the selected kubelets.
type Action string

// The actions are the methods of [fleet.Fleet] with these names.
const (
	Cut  Action = "cut"
	Hang Action = "hang"
	Heal Action = "heal"
)

var actions = map[Action]func(*fleet.Fleet, ...string) error{
	Cut:  (*fleet.Fleet).Cut,
	Hang: (*fleet.Fleet).Hang,
	Heal: (*fleet.Fleet).Heal,
}

// A Request asks for an action.
type Request struct {
	Action Action
	// Cluster is the one to act on. Empty means each.
	Cluster string
	Selection
}

// An Outcome is the state of one cluster after a request.
type Outcome struct {
	Cluster       string
	Nodes, CutOff int
}

type response struct {
	Outcomes []Outcome
	Error    string
}

// Fleets are a lab's kubelets, by the name of their cluster.
type Fleets map[string]*fleet.Fleet

// Serve answers requests until ctx ends, and closes the listener.
func Serve(ctx context.Context, listener net.Listener, fleets Fleets) error {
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
		wg.Go(func() { fleets.answer(ctx, conn) })
	}
}

func (fs Fleets) answer(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	var req Request
	var resp response
	err := json.NewDecoder(conn).Decode(&req)
	if err == nil {
		resp.Outcomes, err = fs.do(req)
	}
	if err != nil {
		resp.Error = err.Error()
	}
	_ = json.NewEncoder(conn).Encode(resp) // If this fails there is nobody left to tell.
}

// do selects in every cluster before it acts in any, so a bad request changes nothing.
func (fs Fleets) do(req Request) ([]Outcome, error) {
	act := actions[req.Action]
	if act == nil {
		return nil, fmt.Errorf("no action is named %q", req.Action)
	}
	clusters := slices.Sorted(maps.Keys(fs))
	if req.Cluster != "" {
		if fs[req.Cluster] == nil {
			return nil, fmt.Errorf("no cluster is named %q; choose from %s", req.Cluster, strings.Join(clusters, ", "))
		}
		clusters = []string{req.Cluster}
	}

	selected := map[string][]string{}
	for _, cluster := range clusters {
		candidates := fs[cluster].Names()
		if req.Zone != "" {
			if candidates = fs[cluster].InZone(req.Zone); len(candidates) == 0 {
				return nil, fmt.Errorf("no node is in zone %q", req.Zone)
			}
		}
		var err error
		if selected[cluster], err = req.pick(candidates); err != nil {
			return nil, err
		}
	}

	var outcomes []Outcome
	for _, cluster := range clusters {
		f := fs[cluster]
		if err := act(f, selected[cluster]...); err != nil {
			return nil, err
		}
		outcomes = append(outcomes, Outcome{Cluster: cluster, Nodes: len(f.Names()), CutOff: len(f.CutOff())})
	}
	return outcomes, nil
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
		return nil, errors.New(resp.Error)
	}
	return resp.Outcomes, nil
}
