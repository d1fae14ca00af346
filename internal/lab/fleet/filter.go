package fleet

import "net/netip"

// A filter says whose packets a socket receives. The rest are dropped unanswered.
type filter int

const (
	passAll filter = iota
	passClients
	passNone
)

// clientIP is the source of the connections of Fleet.DialContext and of workers' pods. By it a
// filter tells the pods' clients from the control plane.
var clientIP = netip.MustParseAddr("127.63.0.1")
