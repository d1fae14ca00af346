package realnodes

import (
	"bytes"
	"cmp"
	_ "embed" // for the config
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	texttemplate "text/template"
	"time"

	corev1 "k8s.io/api/core/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/machine"
)

const (
	caFile     = "/etc/kubernetes/pki/ca.crt"
	cniNetwork = `{"cniVersion": "0.4.0", "name": "pods", "plugins": [
	{"type": "ptp", "ipam": {"type": "host-local", "subnet": "%s", "routes": [{"dst": "0.0.0.0/0"}]}}
]}`
)

//go:embed kubelet.yaml
var kubeletConfig string

// dnsAddr is the address of CoreDNS's Service.
var dnsAddr = netip.MustParseAddr("10.96.0.10")

// boot installs a kubelet that reaches the cluster at server, and powers the machine on.
func boot(m *machine.Machine, cluster *lab.Cluster, server netip.AddrPort, zone string, leaseDurationSeconds int32) (err error) {
	credentials := Via(cluster.Admin, server)
	if credentials.Client, err = cluster.Authority().Client("system:node:"+m.Name, user.NodesGroup); err != nil {
		return err
	}
	leaseDurationSeconds = cmp.Or(leaseDurationSeconds, 40)
	config := render(kubeletConfig, struct {
		DNS                  netip.Addr
		LeaseDurationSeconds int32
		Renewal              time.Duration
	}{dnsAddr, leaseDurationSeconds, time.Duration(leaseDurationSeconds) * time.Second / 4})

	const configFile, kubeconfigFile = "/var/lib/kubelet/config.yaml", "/var/lib/kubelet/kubeconfig"
	args := []string{"--config=" + configFile, "--kubeconfig=" + kubeconfigFile, "--node-ip=" + m.Addr.String()}
	if zone != "" {
		args = append(args, "--node-labels="+corev1.LabelTopologyZone+"="+zone)
	}
	err = errors.Join(
		m.WriteFile(configFile, config),
		m.WriteFile(kubeconfigFile, credentials.Kubeconfig()),
		m.WriteFile(caFile, cluster.Admin.CA),
		m.WriteFile("/etc/cni/net.d/pods.conflist", fmt.Appendf(nil, cniNetwork, m.Pods)),
		m.WriteFile("/etc/machine-id", fmt.Appendf(nil, "%032x\n", m.Addr.AsSlice())),
		m.Mkdir("/etc/kubernetes/manifests"),
		m.AddService("kubelet", args...),
	)
	if err != nil {
		return err
	}
	l := cluster.Lab()
	l.OnClose(func() { saveContainerLogs(m, filepath.Join(l.LogDir(), cluster.Name)) })
	return m.PowerOn()
}

// saveContainerLogs copies them beside the lab's own, since the disk ends with the lab.
// It does what it can: they only help to explain a failure.
func saveContainerLogs(m *machine.Machine, prefix string) {
	paths, _ := fs.Glob(m.FS(), "var/log/pods/*/*/*.log")
	for _, path := range paths {
		// var/log/pods/NAMESPACE_POD_UID/CONTAINER/RESTARTS.log
		parts := strings.Split(path, "/")
		pod := parts[3][:max(0, strings.LastIndexByte(parts[3], '_'))]
		if data, err := fs.ReadFile(m.FS(), path); err == nil && len(data) > 0 {
			_ = os.WriteFile(strings.Join([]string{prefix, pod, parts[4], parts[5]}, "_"), data, 0o600)
		}
	}
}

// Via returns credentials for an address that [machine.Forward] has given to their server.
func Via(credentials lab.Credentials, addr netip.AddrPort) lab.Credentials {
	credentials.ServerName = "localhost"
	return credentials.Via(addr.String())
}

// render fills in one of this package's own templates.
func render[T any](template string, values T) []byte {
	var out bytes.Buffer
	utilruntime.Must(texttemplate.Must(texttemplate.New("").Parse(template)).Execute(&out, values))
	return out.Bytes()
}
