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

// AwaitServerVersion asks until the API server answers, or ctx ends. In a static
// pod, it starts at the same time as this process.
func AwaitServerVersion(ctx context.Context, config *rest.Config) (*version.Info, error) {
	config = rest.CopyConfig(config)
	config.Timeout = 10 * time.Second
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	var info *version.Info
	var loggedAt time.Time
	err = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		var err error
		if info, err = client.ServerVersionWithContext(ctx); err != nil && time.Since(loggedAt) > 30*time.Second {
			klog.FromContext(ctx).Error(err, "Waiting for the API server, to learn which version to emulate")
			loggedAt = time.Now()
		}
		return err == nil, nil
	})
	return info, err
}

// Emulation returns the version, as major.minor, in which a binary must behave
// towards a server. A server that itself emulates an older one counts as that.
func Emulation(server *version.Info, binary *utilversion.Version) (string, error) {
	text := server.GitVersion
	if server.EmulationMajor != "" {
		text = server.EmulationMajor + "." + strings.TrimSuffix(server.EmulationMinor, "+")
	}
	v, err := utilversion.ParseMajorMinor(text)
	if err != nil {
		return "", fmt.Errorf("cannot read the API server's version %q; pass --emulated-version", text)
	}

	newest := utilversion.MajorMinor(binary.Major(), binary.Minor())
	oldest := newest.SubtractMinor(emulationSpan)
	problem := fmt.Sprintf("the API server is Kubernetes %s, and this build can act as %s to %s", v, oldest, newest)
	switch {
	case v.LessThan(oldest):
		return "", fmt.Errorf("%s; upgrade the cluster first, or keep kube-controller-manager", problem)
	case v.GreaterThan(newest.AddMinor(1)):
		return "", fmt.Errorf("%s; use a newer build", problem)
	case v.GreaterThan(newest):
		return "", fmt.Errorf("%s; use a newer build, or pass --emulated-version=%s to run one version behind", problem, newest)
	}
	return v.String(), nil
}
