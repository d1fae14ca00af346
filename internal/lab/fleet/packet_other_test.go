//go:build !linux

package fleet_test

import (
	"net/netip"
	"testing"
)

func expectNoPacket(t *testing.T, _ netip.AddrPort) { t.Skip("needs a network namespace") }
