package compat

import (
	"strings"
	"testing"

	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/version"
)

func TestEmulation(t *testing.T) {
	binary := utilversion.MustParse("1.37.2")
	for _, tc := range []struct {
		server        version.Info
		want, refusal string
		behind        bool
	}{
		{server: version.Info{GitVersion: "v1.37.9"}, want: "1.37"},
		{server: version.Info{GitVersion: "v1.34.3+k0s"}, want: "1.34"},
		{server: version.Info{GitVersion: "v1.35.0-eks-1"}, want: "1.35"},
		{server: version.Info{GitVersion: "v1.38.0", EmulationMajor: "1", EmulationMinor: "36+"}, want: "1.36"},
		{server: version.Info{GitVersion: "v1.33.5"}, refusal: "is Kubernetes 1.33, and this build can act as 1.34 to 1.37; upgrade"},
		{server: version.Info{GitVersion: "v1.38.0"}, want: "1.37", behind: true},
		{server: version.Info{GitVersion: "v1.39.0"}, refusal: "use a newer build"},
		{server: version.Info{GitVersion: "latest"}, refusal: `version "latest"`},
	} {
		got, err := Emulate(&tc.server, binary)
		if got != (Emulation{tc.want, tc.behind}) || (err == nil) != (tc.refusal == "") || err != nil && !strings.Contains(err.Error(), tc.refusal) {
			t.Errorf("%s: got %+v, %v; want %q%s", tc.server.GitVersion, got, err, tc.want, tc.refusal)
		}
	}
}

func TestRefuseRemovedFlags(t *testing.T) {
	if err := RefuseRemovedFlags([]string{"--cluster-name", "port", "--secure-port=0"}); err != nil {
		t.Errorf("refused what is valid: %v", err)
	}
	err := RefuseRemovedFlags([]string{"--port=0", "--pod_eviction_timeout", "3m"})
	for _, want := range []string{"--port has been removed", "--secure-port", "--pod-eviction-timeout has been removed", "tolerationSeconds"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q in it", err, want)
		}
	}
}

func TestControllers(t *testing.T) {
	got, err := Controllers([]string{"*", "-cloud-node-lifecycle", "-ttl", "-service-lb-controller"})
	if err != nil || strings.Join(got, ",") != "*,-ttl" {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := Controllers([]string{"route"}); err == nil || !strings.Contains(err.Error(), "cloud controller manager") {
		t.Errorf("got %v, want advice", err)
	}
}
