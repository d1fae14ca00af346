package conformance

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"testing"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/gateway-api/conformance"
	conformancev1 "sigs.k8s.io/gateway-api/conformance/apis/v1"
	"sigs.k8s.io/gateway-api/conformance/utils/suite"

	"github.com/holdfast-k8s/holdfast/internal/daemon/buildinfo"
	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
	"github.com/holdfast-k8s/holdfast/internal/lab/gatewayapi"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/netns"
)

// These are for the test that asks for addresses by name. The pool gives the first
// to none of the other Gateways, and lacks the second.
const (
	usableAddress   = "192.0.2.255"
	unusableAddress = "198.51.100.1"
)

func TestMain(m *testing.M) { labtest.MainInNamespace(m) }

func TestConformance(t *testing.T) {
	labtest.NeedNamespace(t)
	cluster := startCluster(t)
	t.Setenv("KUBECONFIG", cluster.KubeconfigPath())

	// No feature is named here. The suite takes them from the GatewayClass's status,
	// and adds the core of each profile.
	opts := conformance.DefaultOptions(t)
	direct := opts.Client
	opts.RestConfig.Wrap(func(next http.RoundTripper) http.RoundTripper { return endpointsFirst{next, direct} })
	opts.GatewayClassName = gatewayapi.ClassName
	opts.ConformanceProfiles = []suite.ConformanceProfileName{
		suite.GatewayHTTPConformanceProfileName,
		suite.GatewayGRPCConformanceProfileName,
		suite.GatewayTLSConformanceProfileName,
		suite.GatewayTCPConformanceProfileName,
	}
	opts.UsableNetworkAddresses = []gatewayv1.GatewaySpecAddress{{Type: new(gatewayv1.IPAddressType), Value: usableAddress}}
	opts.UnusableNetworkAddresses = []gatewayv1.GatewaySpecAddress{{Type: new(gatewayv1.IPAddressType), Value: unusableAddress}}
	opts.CleanupBaseResources = false // The whole cluster goes.
	opts.Implementation = conformancev1.Implementation{
		Organization: "holdfast-k8s",
		Project:      "holdfast",
		URL:          "github.com/holdfast-k8s/holdfast",
		Version:      buildinfo.Version(),
		Contact:      []string{"the maintainers of holdfast"},
	}
	conformance.RunConformanceWithOptions(t, opts)
}

// startCluster returns when the gateway has said which features it has.
func startCluster(t *testing.T) *lab.Cluster {
	ctx := t.Context()
	cluster, err := labtest.New(t).StartCluster(ctx, "conformance", lab.ClusterOptions{
		ControllerManager: &lab.ControllerManagerOptions{Args: []string{"--kube-api-qps=200", "--kube-api-burst=200"}},
		Scheduler:         true,
	})
	labtest.Must(t, err)
	logs := new(podLogs)
	_, err = fleet.Start(ctx, cluster, fleet.Options{Count: 2, Programs: echoPrograms(cluster.Client, logs), API: logs.kubeletAPI()})
	labtest.Must(t, err)
	// The standard channel has no retry.
	labtest.Must(t, gatewayapi.InstallChannel(ctx, cluster, "experimental", gatewayapi.Resources...))
	_, err = gatewayapi.Start(ctx, cluster, labtest.Holdfast(t), "gateway", "--address-pool="+netns.Pool.String())
	labtest.Must(t, err)

	labtest.Eventually(t, "the GatewayClass to list its features", func(ctx context.Context) error {
		data, err := cluster.Client.Discovery().RESTClient().Get().
			AbsPath("/apis", gatewayv1.GroupVersion.String(), "gatewayclasses", gatewayapi.ClassName).DoRaw(ctx)
		if err != nil {
			return err
		}
		var class gatewayv1.GatewayClass
		if err := json.Unmarshal(data, &class); err != nil || len(class.Status.SupportedFeatures) > 0 {
			return err
		}
		return errors.New("it lists none")
	})
	return cluster
}
