package tenant

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/kube/managedfields"
)

const (
	leasesPath = "/apis/coordination.k8s.io/v1/namespaces/" + corev1.NamespaceNodeLease + "/leases"
	nodesPath  = "/api/v1/nodes"
)

// Client reads one tenant. Its only RBAC needs are to list nodes and node leases.
// It never retries, and shares nothing with another tenant's client.
type Client struct {
	server    *url.URL
	transport http.RoundTripper
	pool      *http.Transport
}

// unauthorizedError is an error that only other credentials can mend.
type unauthorizedError struct{ error }

func (e unauthorizedError) Unwrap() error { return e.error }

// Failure classifies an error of [NewClient], or of a request, for [hold.Monitor.Fail].
func Failure(err error) hold.Failure {
	if errors.As(err, new(unauthorizedError)) {
		return hold.Unauthorized
	}
	return hold.Unreachable
}

// BusyError is an answer that says when to ask again.
type BusyError struct {
	Err        error
	RetryAfter time.Duration
}

func (e BusyError) Error() string { return e.Err.Error() }

// RetryAfter returns how long the tenant has asked to be left alone with err, or zero.
func RetryAfter(err error) time.Duration {
	busy, _ := errors.AsType[BusyError](err)
	return busy.RetryAfter
}

// NewClient returns an error if the kubeconfig is missing, invalid or unsafe.
func NewClient(access Access) (*Client, error) {
	client, err := newClient(access)
	if err != nil {
		return nil, unauthorizedError{err}
	}
	return client, nil
}

func newClient(access Access) (*Client, error) {
	config, err := access.restConfig()
	if err != nil {
		return nil, err
	}
	config.UserAgent = "holdfast-prober"
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	tlsConfig, err := rest.TLSConfigFor(config)
	if err != nil {
		return nil, fmt.Errorf("the kubeconfig's certificates: %w", err)
	}

	// HTTP/1.1 on purpose: a second attempt must not share the connection on
	// which the first one hangs.
	pool := &http.Transport{
		TLSClientConfig:        tlsConfig,
		Proxy:                  http.ProxyFromEnvironment,
		Protocols:              new(http.Protocols),
		MaxIdleConnsPerHost:    1,       // Each costs two goroutines and their buffers, for every tenant.
		ReadBufferSize:         1 << 10, // for the headers; a body bypasses it
		WriteBufferSize:        2 << 10, // for a request with a token
		IdleConnTimeout:        time.Minute,
		TLSHandshakeTimeout:    time.Minute,
		MaxResponseHeaderBytes: 64 << 10,
	}
	pool.Protocols.SetHTTP1(true)
	if config.Proxy != nil {
		pool.Proxy = config.Proxy
	}
	transport, err := rest.HTTPWrappersForConfig(config, pool)
	if err != nil {
		return nil, err
	}
	return &Client{server: server, transport: transport, pool: pool}, nil
}

// Close drops the idle connections. The client stays usable.
func (c *Client) Close() { c.pool.CloseIdleConnections() }

// Ping checks cheaply that kubelets could renew. It lists one lease, because
// /version would answer without etcd, and without valid credentials.
func (c *Client) Ping(ctx context.Context) (hold.Exchange, error) {
	return c.list(ctx, leasesPath, "limit=1", "LeaseList", func([]byte) error { return nil })
}

// ListLeases reads all node leases.
func (c *Client) ListLeases(ctx context.Context) (hold.LeaseList, error) {
	var leases []hold.Lease
	var lease coordinationv1.Lease
	exchange, err := c.list(ctx, leasesPath, "", "LeaseList", func(item []byte) error {
		// Leases are most of what a prober at rest allocates.
		lease = coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{OwnerReferences: lease.OwnerReferences[:0], ManagedFields: lease.ManagedFields[:0]}}
		if err := decodeItem(item, &lease); err != nil {
			return err
		}
		leases = append(leases, readLease(&lease))
		return nil
	})
	return hold.LeaseList{Exchange: exchange, Leases: leases}, err
}

// ListNodes reads all nodes, and applies t's rules for which of them count.
func (c *Client) ListNodes(ctx context.Context, t Tenant) (hold.NodeList, error) {
	counts, err := t.counts(ctx)
	if err != nil {
		return hold.NodeList{}, err
	}
	nodes := map[string]hold.Node{}
	exchange, err := c.list(ctx, nodesPath, "", "NodeList", func(item []byte) error {
		var node corev1.Node
		if err := decodeItem(item, &node); err != nil {
			return err
		}
		n := hold.ReadNode(&node)
		n.Worker = counts(&node)
		nodes[node.Name] = n
		return nil
	})
	return hold.NodeList{Exchange: exchange, Nodes: nodes}, err
}

// list sets no resourceVersion: a stale answer would make live nodes seem late.
// It goes to the transport directly, so that no redirect is followed.
func (c *Client) list(ctx context.Context, path, query, kind string, each func(item []byte) error) (hold.Exchange, error) {
	u := c.server.JoinPath(path)
	u.RawQuery = query
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return hold.Exchange{}, err
	}
	req.Header.Set("Accept", runtime.ContentTypeProtobuf)

	exchange := hold.Exchange{Sent: time.Now()}
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		return exchange, fmt.Errorf("GET %s: %w", path, err)
	}
	defer resp.Body.Close()
	exchange.Received = time.Now()
	exchange.Date, _ = http.ParseTime(resp.Header.Get("Date")) // zero stands for none

	if resp.StatusCode != http.StatusOK {
		// Only a drained connection is reused. The text is untrusted, so it is not logged.
		_, _ = io.CopyN(io.Discard, resp.Body, 4<<10)
		err := fmt.Errorf("GET %s: %d %s", path, resp.StatusCode, http.StatusText(resp.StatusCode))
		if resp.StatusCode == http.StatusUnauthorized || resp.StatusCode == http.StatusForbidden {
			err = unauthorizedError{err}
		} else if seconds, bad := strconv.ParseUint(resp.Header.Get("Retry-After"), 10, 32); bad == nil { // API servers send no date.
			err = BusyError{err, time.Duration(seconds) * time.Second}
		}
		return exchange, err
	}
	if err := decodeList(resp.Body, kind, each); err != nil {
		return exchange, fmt.Errorf("GET %s: %w", path, err)
	}
	return exchange, nil
}

func readLease(lease *coordinationv1.Lease) hold.Lease {
	// Someone else labelling the lease is no sign of life.
	l := hold.Lease{Node: lease.Name, WriteTime: managedfields.WriteTime(lease.ManagedFields, "renewTime")}
	if t := lease.Spec.RenewTime; t != nil {
		l.RenewTime = t.Time
	}
	if seconds := lease.Spec.LeaseDurationSeconds; seconds != nil {
		l.Duration = time.Duration(*seconds) * time.Second
	}
	return l
}
