package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os/exec"
	"regexp"
	"strings"

	grpctesting "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/protobuf/proto"
)

// An h2load is a workload that the program of this name sends. With small requests this package's clients are slower
// than HAProxy, which then pays for waking up more often, and so looks dearer than it is. They only warm it up.
type h2load struct {
	workload
	scheme     string
	port       uint16
	host, path string
	flags      []string
	// request is the body, if any.
	request    []byte
	replyBytes int
}

var (
	http1Load = h2load{
		workload: http1Clients, scheme: "http", port: httpPort, host: webHost, path: smallPath,
		flags: []string{"--h1"}, replyBytes: len(small),
	}
	filtersLoad = h2load{
		workload: workload{connections, 1, filteredGet.dial}, scheme: "http", port: httpPort, host: filtersHost, path: unfilteredPath,
		flags: []string{"--h1", "--header=removed: yes"}, replyBytes: len(small),
	}
	http2Load = h2load{
		workload: workload{8, 8, dialHTTP2}, scheme: "https", port: httpsPort, host: webHost, path: smallPath,
		flags: []string{"--tls13-ciphers=TLS_AES_128_GCM_SHA256"}, replyBytes: len(small),
	}
	grpcLoad = h2load{
		workload: workload{8, 8, dialGRPC}, scheme: "http", port: httpPort, host: grpcHost, path: grpctesting.BenchmarkService_UnaryCall_FullMethodName,
		flags:   []string{"--header=content-type: application/grpc", "--header=te: trailers"},
		request: grpcFrame(grpcRequest), replyBytes: len(grpcFrame(grpcResponse)),
	}
)

func grpcFrame(message proto.Message) []byte {
	encoded, _ := proto.Marshal(message) // Only a string or a required field can make it fail.
	return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(encoded))), encoded...)
}

func (h h2load) cpu(ctx context.Context, a *testbed, c *proxy) (result, error) {
	calls, err := h.open(ctx, c.address)
	if err != nil {
		return result{}, err
	}
	// The warm-up says how many requests fill a turn. Given a duration instead, h2load does not count as failed
	// the requests of a connection that the proxy refuses.
	warm := a.warmUp(ctx, calls)
	args := append([]string{
		fmt.Sprintf("%s://%s%s", h.scheme, netip.AddrPortFrom(c.address, h.port), h.path), "--header=:authority: " + h.host,
		fmt.Sprint("--clients=", h.connections), fmt.Sprint("--max-concurrent-streams=", h.streams), fmt.Sprint("--requests=", (warm.right+warm.failed)*warmUpsPerTurn),
	}, h.flags...)
	if h.request != nil {
		path, err := a.lab.WriteFile("request", h.request)
		if err != nil {
			return result{}, err
		}
		args = append(args, "--data="+path)
	}
	return c.cpuUnder(warm, func() (tally, error) {
		output, err := exec.CommandContext(ctx, "h2load", args...).CombinedOutput()
		if err != nil {
			return tally{}, fmt.Errorf("run h2load: %w\n%s", err, output)
		}
		return parseH2load(string(output), h.replyBytes)
	})
}

var h2loadCounts = regexp.MustCompile(`(?s)\nrequests: (\d+) total,.* (\d+) succeeded,.*status codes: (\d+) 2xx,.*\((\d+)\) data`)

// parseH2load also fails the replies whose bytes are lacking, since a gRPC error has the status 200.
func parseH2load(output string, replyBytes int) (t tally, err error) {
	match := h2loadCounts.FindStringSubmatch(output)
	if match == nil {
		return t, fmt.Errorf("h2load gave no counts:\n%s", output)
	}
	var total, succeeded, ok, received int
	if _, err := fmt.Sscan(strings.Join(match[1:], " "), &total, &succeeded, &ok, &received); err != nil {
		return t, err
	}
	t.right = min(succeeded, ok, received/replyBytes)
	if received > total*replyBytes {
		t.right-- // At least one reply was too long.
	}
	if t.failed = total - t.right; t.failed > 0 {
		t.firstFailure = errors.New(strings.TrimSpace(match[0]))
	}
	return t, nil
}
