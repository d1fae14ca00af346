package main

import (
	"log"
	"net"
	"net/http"
	"sync"
)

const servingAddr, controlAddr = ":8080", ":8081"

// listen serves handler on two ports. PUT /refusing closes the first until DELETE
// /refusing, for which the second stays open.
func listen(handler http.Handler) {
	control, err := net.Listen("tcp", controlAddr) //nolint:noctx // There is no name to look up.
	if err != nil {
		log.Fatal(err)
	}
	serving := &port{handler: handler}
	if err := serving.setOpen(true); err != nil {
		log.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.Handle("/", handler)
	mux.HandleFunc("/refusing", func(w http.ResponseWriter, r *http.Request) {
		if err := serving.setOpen(r.Method != http.MethodPut); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})
	log.Fatal(http.Serve(control, mux))
}

type port struct {
	handler http.Handler

	mu       sync.Mutex
	listener net.Listener // nil while it is closed
}

func (p *port) setOpen(open bool) (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case open == (p.listener != nil):
	case open:
		if p.listener, err = net.Listen("tcp", servingAddr); err == nil { //nolint:noctx // As above.
			go http.Serve(p.listener, p.handler) //nolint:errcheck // It ends when the listener is closed.
		}
	default:
		err, p.listener = p.listener.Close(), nil
	}
	return err
}
