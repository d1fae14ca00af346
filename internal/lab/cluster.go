package lab

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/keyutil"

	"github.com/holdfast-k8s/holdfast/internal/lab/netns"
	"github.com/holdfast-k8s/holdfast/internal/lab/pki"
)

// The files in a cluster's directory, which is also its servers' working directory.
const (
	caCertFile     = "ca.crt"
	caKeyFile      = "ca.key"
	serverCertFile = "server.crt"
	serverKeyFile  = "server.key"
	tokenKeyFile   = "service-account.key"
	kubeconfigFile = "kubeconfig"

	managerKubeconfigFile = "controller-manager.kubeconfig"
)

// ServiceRange returns the addresses of every cluster's Services. An API server connects to
// those of webhooks. Outside a namespace they are multicast, to which TCP sends no packet.
func ServiceRange() netip.Prefix {
	if netns.IsLocal(netns.Fleets) {
		return netip.MustParsePrefix("10.96.0.0/16")
	}
	return netip.MustParsePrefix("239.0.0.0/16")
}

// ClusterOptions say what a cluster has beside etcd and an API server.
type ClusterOptions struct {
	// APIServerBinary is a kube-apiserver to run in place of the lab's own.
	APIServerBinary string
	// APIServerArgs are added to the API server's flags.
	APIServerArgs []string
	// ControllerManager, if not nil, starts one.
	ControllerManager *ControllerManagerOptions
	// Scheduler starts the scheduler.
	Scheduler bool
	// External, if not nil, is an API server to use in place of a process of the lab.
	External *ExternalAPIServer
}

// An ExternalAPIServer runs elsewhere, such as in a static pod, on the cluster's
// etcd and with its certificate authority.
type ExternalAPIServer struct {
	// Addr is where it serves.
	Addr netip.AddrPort
	// Lab is the address at which it reaches the lab's processes.
	Lab netip.Addr
	// Start need not wait for the server.
	Start func(context.Context, *Cluster) error
	// Stop returns when the server has ended.
	Stop func()
}

// EtcdURL is where it finds etcd.
func (s *ExternalAPIServer) EtcdURL() string {
	return "http://" + netip.AddrPortFrom(s.Lab, 2379).String()
}

// A Cluster is a control plane with a certificate authority of its own.
type Cluster struct {
	// Name is unique in the lab.
	Name string
	// Admin may do everything.
	Admin Credentials
	// Client acts as Admin, with no rate limit.
	Client kubernetes.Interface

	lab       *Lab
	dir       string
	addr      netip.AddrPort
	authority *pki.Authority
	opts      ClusterOptions
	etcd      *Process

	mu            sync.Mutex
	stopAPIServer func() // nil while stopped
}

// StartCluster starts a control plane, and returns when it serves.
func (l *Lab) StartCluster(ctx context.Context, name string, opts ClusterOptions) (*Cluster, error) {
	c := &Cluster{Name: name, lab: l, dir: filepath.Join(l.dir, name), opts: opts}
	if err := c.start(ctx, opts); err != nil {
		return nil, fmt.Errorf("start cluster %s: %w", name, err)
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context, opts ClusterOptions) (err error) {
	if opts.External != nil {
		c.addr = opts.External.Addr
	} else if c.addr, err = c.lab.FreeAddr(); err != nil {
		return err
	}
	if err := c.writeKeys(); err != nil {
		return err
	}
	if c.Client, err = kubernetes.NewForConfig(c.Config()); err != nil {
		return err
	}
	if err := c.startEtcd(ctx); err != nil {
		return err
	}
	if err := c.StartAPIServer(ctx); err != nil {
		return err
	}
	if opts.Scheduler {
		if err := c.startScheduler(ctx); err != nil {
			return err
		}
	}
	if opts.ControllerManager != nil {
		_, err = c.StartControllerManager(ctx, *opts.ControllerManager)
	}
	return err
}

// Lab returns the lab that the cluster belongs to.
func (c *Cluster) Lab() *Lab { return c.lab }

// Authority returns the cluster's certificate authority.
func (c *Cluster) Authority() *pki.Authority { return c.authority }

// Addr returns the API server's host:port.
func (c *Cluster) Addr() string { return c.addr.String() }

// LabAddr returns the address on which a server of the lab's must listen for the API server to reach it.
func (c *Cluster) LabAddr() netip.Addr {
	if c.opts.External != nil {
		return c.opts.External.Lab
	}
	return c.addr.Addr()
}

// Config returns a new client configuration for Admin.
func (c *Cluster) Config() *rest.Config { return c.Admin.Config() }

// KubeconfigPath returns a kubeconfig file for Admin.
func (c *Cluster) KubeconfigPath() string { return filepath.Join(c.dir, kubeconfigFile) }

// StartAPIServer starts a stopped API server on its old port, and returns when
// it is ready.
func (c *Cluster) StartAPIServer(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopAPIServer != nil {
		return errors.New("the API server is already running")
	}
	if external := c.opts.External; external != nil {
		if err := external.Start(ctx, c); err != nil {
			return err
		}
		c.stopAPIServer = external.Stop
		return Await(ctx, "the API server to be ready", func(ctx context.Context) error { return checkReady(ctx, c.Client.Discovery()) })
	}
	p, err := c.startAPIServer(ctx, string(APIServer), c.addr)
	if err == nil {
		c.stopAPIServer = p.Kill
	}
	return err
}

func checkReady(ctx context.Context, server discovery.DiscoveryInterface) error {
	return server.RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
}

// AddAPIServer starts another API server on the cluster's etcd, and returns when it
// is ready. Nothing in the lab uses it unless given its address.
func (c *Cluster) AddAPIServer(ctx context.Context, name string) (*Process, netip.AddrPort, error) {
	addr, err := c.lab.FreeAddr()
	if err != nil {
		return nil, addr, err
	}
	p, err := c.startAPIServer(ctx, name, addr)
	return p, addr, err
}

func (c *Cluster) startAPIServer(ctx context.Context, name string, addr netip.AddrPort) (*Process, error) {
	health, err := discovery.NewDiscoveryClientForConfig(c.Admin.Via(addr.String()).Config())
	if err != nil {
		return nil, err
	}
	args := append(servingArgs(addr),
		"--advertise-address="+addr.Addr().String(),
		// The kubernetes Service cannot have a loopback endpoint.
		"--endpoint-reconciler-type=none",
		"--etcd-servers=unix://"+EtcdSocket,
		"--anonymous-auth=false",
		"--authorization-mode=RBAC",
		"--service-account-issuer=https://"+c.Addr(),
		"--service-account-key-file="+tokenKeyFile,
		"--service-account-signing-key-file="+tokenKeyFile,
		"--service-cluster-ip-range="+ServiceRange().String(),
		// It refuses pods until a controller manager has made their account.
		"--disable-admission-plugins=ServiceAccount",
	)
	p, err := c.startServer(name, APIServer, c.opts.APIServerBinary, append(args, c.opts.APIServerArgs...))
	if err != nil {
		return nil, err
	}
	err = p.Await(ctx, "the API server to be ready", func(ctx context.Context) error { return checkReady(ctx, health) })
	if err != nil {
		p.Kill()
		return nil, err
	}
	return p, nil
}

// StopAPIServer kills the API server. etcd keeps the cluster's state.
func (c *Cluster) StopAPIServer() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopAPIServer != nil {
		c.stopAPIServer()
		c.stopAPIServer = nil
	}
}

// Etcd returns the process of the cluster's etcd.
func (c *Cluster) Etcd() *Process { return c.etcd }

// startScheduler emulates the API server's version, which may be an older one.
func (c *Cluster) startScheduler(ctx context.Context) error {
	server, err := discovery.NewDiscoveryClient(c.Client.Discovery().RESTClient()).ServerVersionWithContext(ctx)
	if err != nil {
		return err
	}
	_, err = c.startComponent(Scheduler, "--kubeconfig="+kubeconfigFile, "--leader-elect=false", "--secure-port=0",
		"--emulated-version="+server.Major+"."+server.Minor)
	return err
}

// startEtcd waits for the socket because an API server that misses it backs off
// for longer than etcd takes to start.
func (c *Cluster) startEtcd(ctx context.Context) error {
	var urls []string
	if c.opts.External != nil {
		urls = []string{c.opts.External.EtcdURL()}
	}
	p, err := c.startComponent(Etcd, urls...)
	if err != nil {
		return err
	}
	c.etcd = p
	return p.Await(ctx, "etcd to listen", func(context.Context) error {
		_, err := os.Stat(filepath.Join(c.dir, EtcdSocket))
		return err
	})
}

func (c *Cluster) startComponent(component Component, args ...string) (*Process, error) {
	return c.startServer(string(component), component, "", args)
}

// startServer runs binary, or if that is empty the lab's own component.
func (c *Cluster) startServer(name string, component Component, binary string, args []string) (*Process, error) {
	name = c.Name + "-" + name
	if binary == "" {
		return c.lab.startComponent(name, c.dir, component, args)
	}
	cmd := exec.CommandContext(c.lab.ctx, binary, args...)
	cmd.Dir, cmd.Env = c.dir, serverEnv
	return c.lab.start(name, cmd)
}

func (c *Cluster) writeKeys() (err error) {
	if err := os.Mkdir(c.dir, 0o700); err != nil {
		return err
	}
	if c.authority, err = pki.NewAuthority(c.Name); err != nil {
		return err
	}
	server, err := c.authority.Server(ServiceRange().Addr().Next())
	if err != nil {
		return err
	}
	tokenKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	c.Admin = c.credentials()
	if c.Admin.Client, err = c.authority.Client("admin", user.SystemPrivilegedGroup); err != nil {
		return err
	}
	manager := c.credentials()
	if manager.Client, err = c.authority.Client(user.KubeControllerManager); err != nil {
		return err
	}
	for name, data := range map[string][]byte{
		managerKubeconfigFile: manager.Kubeconfig(),

		caCertFile:     c.authority.Cert,
		caKeyFile:      c.authority.Key,
		serverCertFile: server.Cert,
		serverKeyFile:  server.Key,
		tokenKeyFile:   tokenKey,
		kubeconfigFile: c.Admin.Kubeconfig(),
	} {
		if err := os.WriteFile(filepath.Join(c.dir, name), data, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// servingArgs make a Kubernetes server listen on addr and know the cluster's clients.
func servingArgs(addr netip.AddrPort) []string {
	return []string{
		"--bind-address=" + addr.Addr().String(),
		fmt.Sprint("--secure-port=", addr.Port()),
		"--tls-cert-file=" + serverCertFile,
		"--tls-private-key-file=" + serverKeyFile,
		"--client-ca-file=" + caCertFile,
	}
}
