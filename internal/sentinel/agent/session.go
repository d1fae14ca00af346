package agent

import (
	"context"
	"crypto/tls"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
	"github.com/holdfast-k8s/holdfast/internal/sentinel/wire"
)

// session is the agent's standing with one writer. The agent's lock guards it.
type session struct {
	writer    wire.Writer
	stop      context.CancelFunc
	reportDue worker.Signal

	listedAt time.Time
	// open means that the writer has accepted the agent. assignment is zero otherwise.
	open       bool
	assignment wire.Assignment
}

// followWriters needs the lock. The lists come from several writers, and some are a
// moment behind, so one that leaves a writer out does not end its session at once.
func (a *agent) followWriters(ctx context.Context, writers []wire.Writer, now time.Time) {
	for w, s := range a.sessions {
		if slices.Contains(writers, w) {
			s.listedAt = now
		} else if !s.open && now.Sub(s.listedAt) > a.period {
			s.stop()
			delete(a.sessions, w)
		}
	}
	for _, w := range writers {
		if a.sessions[w] == nil && len(a.sessions) < wire.MaxWriters {
			sessionCtx, stop := context.WithCancel(ctx)
			s := &session{writer: w, stop: stop, reportDue: worker.NewSignal(), listedAt: now}
			a.sessions[w] = s
			a.running.Go(func() {
				a.keepSession(sessionCtx, s, func(assignment wire.Assignment) { a.accept(ctx, s, assignment) })
			})
		}
	}
}

func (a *agent) keepSession(ctx context.Context, s *session, accept func(wire.Assignment)) {
	for logged := false; worker.Sleep(ctx, a.turnToJoin()) == nil; logged = true {
		err := a.runSession(ctx, s, accept)
		a.mu.Lock()
		wasOpen := s.open
		s.open, s.assignment = false, wire.Assignment{}
		a.mu.Unlock()
		if ctx.Err() == nil && (wasOpen || !logged) {
			a.log.Info("No session with a writer; trying again", "writer", s.writer.Pod, "reason", err)
		}
		if worker.Sleep(ctx, wait.Jitter(a.currentPeriod()/4, 1)) != nil {
			return
		}
	}
}

// turnToJoin spreads the agents over the time that a writer needs to accept them all. One that
// it cannot accept yet costs it a handshake all the same.
func (a *agent) turnToJoin() time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	return rand.N(time.Duration(a.agents+1) * time.Second / wire.JoinsPerSecond)
}

func (a *agent) runSession(ctx context.Context, s *session, accept func(wire.Assignment)) error {
	token, err := a.Token()
	if err != nil {
		return fmt.Errorf("read the token: %w", err)
	}
	conn, err := a.greet(ctx, s.writer, wire.Hello{Token: token})
	if err != nil {
		return err
	}
	defer conn.Close()

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		for {
			assignment, err := wire.Receive[wire.Assignment](conn, 2*a.currentPeriod())
			if err != nil {
				return err
			}
			if len(assignment.Peers) > wire.MaxPeers || len(assignment.Pods) > wire.MaxPods {
				return wire.ErrOversized
			}
			accept(assignment)
		}
	})
	group.Go(func() error {
		defer conn.Close()
		for {
			select {
			case <-s.reportDue:
			case <-ctx.Done():
				return ctx.Err()
			}
			if err := wire.Send(conn, a.report(s), a.currentPeriod()); err != nil {
				return err
			}
		}
	})
	return group.Wait()
}

// greet sends nothing before the other end has shown the writer's key.
func (a *agent) greet(ctx context.Context, w wire.Writer, hello wire.Hello) (*wire.Conn, error) {
	timeout := a.currentPeriod() / 2
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	plain, err := a.Dial(ctx, "tcp", w.Address.String())
	if err != nil {
		return nil, err
	}
	secure := tls.Client(plain, w.TLS())
	conn := wire.NewConn(secure)
	if err = secure.HandshakeContext(ctx); err == nil {
		err = wire.Send(conn, hello, timeout)
	}
	if err != nil {
		plain.Close()
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.answeredAt = time.Now()
	return conn, nil
}

func (a *agent) accept(ctx context.Context, s *session, assignment wire.Assignment) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !s.open {
		a.log.Info("Reporting to a writer", "writer", s.writer.Pod, "peers", len(assignment.Peers))
	}
	now := time.Now()
	s.open, s.assignment = true, assignment
	a.answeredAt, a.period, a.agents = now, max(assignment.Period, wire.MinPeriod), plausible(assignment.Agents)
	if assignment.Working {
		a.workingAt = now
		a.followWriters(ctx, assignment.Writers, now)
	}
	if assignment.Relay {
		a.running.Go(func() { a.relay(ctx, s.writer) })
	}
	if len(assignment.Pods) > 0 {
		a.podsAssigned.Send()
	}
	s.reportDue.Send()
}
