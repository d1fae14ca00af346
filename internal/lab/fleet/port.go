package fleet

import (
	"context"
	"net"
	"net/netip"
	"sync"
)

// A kubeletPort stands for the port on which a kubelet serves its API. It accepts
// connections and closes them, which is all that shows a node to be alive.
type kubeletPort struct {
	// addr stays reserved while the port is closed, so that nothing else answers
	// for a dead node.
	addr netip.AddrPort

	mu        sync.Mutex
	listener  net.Listener // nil while closed
	retired   bool
	accepting sync.WaitGroup
}

func (p *kubeletPort) open() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.listener != nil || p.retired {
		return nil
	}
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp4", p.addr.String())
	if err != nil {
		return err
	}
	p.listener = listener
	p.accepting.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			conn.Close()
		}
	})
	return nil
}

func (p *kubeletPort) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.listener != nil {
		p.listener.Close()
		p.listener = nil
		p.accepting.Wait()
	}
}

// retire closes the port for good.
func (p *kubeletPort) retire() {
	p.mu.Lock()
	p.retired = true
	p.mu.Unlock()
	p.close()
}
