package conformance

import (
	"context"
	"net"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	pb "sigs.k8s.io/gateway-api/conformance/echo-basic/grpcechoserver"
)

func (e echo) serveGRPC(ctx context.Context, l net.Listener) error {
	server := grpc.NewServer()
	pb.RegisterGrpcEchoServer(server, grpcEcho{identity: &pb.Context{Namespace: e.pod.Namespace, Pod: e.pod.Name}})
	defer context.AfterFunc(ctx, server.Stop)()
	return server.Serve(l)
}

// grpcEcho leaves the third method unimplemented, as the suite expects.
type grpcEcho struct {
	pb.UnimplementedGrpcEchoServer
	identity *pb.Context
}

func (g grpcEcho) Echo(ctx context.Context, _ *pb.EchoRequest) (*pb.EchoResponse, error) {
	seen := &pb.Assertions{Context: g.identity}
	seen.FullyQualifiedMethod, _ = grpc.Method(ctx)
	headers, _ := metadata.FromIncomingContext(ctx)
	seen.Authority = strings.Join(headers[":authority"], ",")
	for name, values := range headers {
		for _, value := range values {
			seen.Headers = append(seen.Headers, &pb.Header{Key: name, Value: value})
		}
	}
	return &pb.EchoResponse{Assertions: seen}, nil
}

func (g grpcEcho) EchoTwo(ctx context.Context, request *pb.EchoRequest) (*pb.EchoResponse, error) {
	return g.Echo(ctx, request)
}
