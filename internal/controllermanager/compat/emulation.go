package compat

import (
	"context"
	"fmt"
	"strings"
	"time"

	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
)

// emulationSpan is how many minor versions back Kubernetes can emulate.
const emulationSpan = 3

// ServerVersion asks the API server once.
func ServerVersion(ctx context.Context, config *rest.Config, timeout time.Duration) (*version.Info, error) {
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return client.ServerVersionWithContext(ctx)
}

// AwaitServerVersion asks until the API server answers, or ctx ends. In a static
// pod, it starts at the same time as this process.
func AwaitServerVersion(ctx context.Context, config *rest.Config) (*version.Info, error) {
	// Waiting does not mend a kubeconfig whose certificates cannot be read.
	if _, err := rest.HTTPClientFor(config); err != nil {
		return nil, err
	}
	var info *version.Info
	var loggedAt time.Time
	err := wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		var err error
		if info, err = ServerVersion(ctx, config, 10*time.Second); err != nil && time.Since(loggedAt) > 30*time.Second {
			klog.FromContext(ctx).Error(err, "Waiting for the API server, to learn which version to emulate")
			loggedAt = time.Now()
		}
		return err == nil, nil
	})
	return info, err
}

// Emulation is how a binary must behave towards a server.
type Emulation struct {
	// Version is major.minor.
	Version string
	// Behind means that the server is one minor version newer than the binary,
	// which is as far as Kubernetes' version skew policy goes.
	Behind bool
}

// Emulate returns the Emulation for a server. One that itself emulates an older
// version counts as that.
func Emulate(server *version.Info, binary *utilversion.Version) (Emulation, error) {
	text := server.GitVersion
	if server.EmulationMajor != "" {
		text = server.EmulationMajor + "." + strings.TrimSuffix(server.EmulationMinor, "+")
	}
	v, err := utilversion.ParseMajorMinor(text)
	if err != nil {
		return Emulation{}, fmt.Errorf("cannot read the API server's version %q; pass --emulated-version", text)
	}

	newest := utilversion.MajorMinor(binary.Major(), binary.Minor())
	oldest := newest.SubtractMinor(emulationSpan)
	problem := fmt.Sprintf("the API server is Kubernetes %s, and this build can act as %s to %s", v, oldest, newest)
	switch {
	case v.LessThan(oldest):
		return Emulation{}, fmt.Errorf("%s; upgrade the cluster first, or keep kube-controller-manager", problem)
	case v.GreaterThan(newest.AddMinor(1)):
		return Emulation{}, fmt.Errorf("%s; use a newer build", problem)
	case v.GreaterThan(newest):
		return Emulation{Version: newest.String(), Behind: true}, nil
	}
	return Emulation{Version: v.String()}, nil
}
