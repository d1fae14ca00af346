package health

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"

	"google.golang.org/protobuf/encoding/protowire"
)

// gRPC's health checking protocol has two messages of one field each, which is too little to link its library for.
const (
	checkMethod = "/grpc.health.v1.Health/Check"
	onlyField   = 1
	serving     = 1
	// A message follows a byte that says whether it is compressed, and four of its length.
	messagePrefix = 5

	statusOK, statusUnimplemented = "0", "12"
)

func (p probe) grpc(ctx context.Context, conn net.Conn) error {
	message := protowire.AppendString(protowire.AppendTag(nil, onlyField, protowire.BytesType), p.GRPCService)
	call := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
	return p.exchange(ctx, conn, http.MethodPost, checkMethod, bytes.NewReader(call), func(response *http.Response) error {
		body, err := io.ReadAll(io.LimitReader(response.Body, maxBody))
		if err != nil {
			return err
		}
		want := protowire.AppendVarint(protowire.AppendTag(nil, onlyField, protowire.VarintType), serving)
		switch status := cmp.Or(response.Trailer.Get("Grpc-Status"), response.Header.Get("Grpc-Status")); {
		case status == "":
			return fmt.Errorf("answered %d, and not in gRPC", response.StatusCode)
		case status == statusUnimplemented && p.OrGRPC:
			return nil // Nobody asked for this protocol, so the server need not have it. It has answered.
		case status != statusOK:
			return fmt.Errorf("%w with gRPC status %q", errUnhealthy, status)
		case len(body) < messagePrefix || !bytes.HasPrefix(body[messagePrefix:], want):
			return fmt.Errorf("%w that it is not serving", errUnhealthy)
		}
		return nil
	})
}
