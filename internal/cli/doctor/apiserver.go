package doctor

import (
	"slices"
	"strings"

	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
)

// apiServers are the programs that are an API server, or have one inside.
var apiServers = []string{"kube-apiserver", "k3s server", "rke2 server", "k0s controller", "vcluster start", "hyperkube apiserver"}

// checkNoAPIServer detects the one hold that can never end: with its API
// server at zero a tenant is blind, and nothing is restored while it is.
func checkNoAPIServer(out scope, descriptions []dependent.Description) {
	const advice = "Take it out of the dependents. If the controller manager is in there too, put holdfast-controller-manager in its place."
	var seen, unseen, harmful int
	for _, s := range descriptions {
		for _, o := range s.Objects {
			containers := containersOf(o.Unstructured)
			switch {
			case s.Pause != nil: // it goes on running
				seen++
			case slices.ContainsFunc(containers, func(c container) bool { return c.runs(apiServers...) }),
				// Those of Kamaji and of Cluster API's providers scale the whole control plane.
				strings.HasSuffix(o.GetKind(), "ControlPlane"):
				harmful++
				out.add(Error, checkAPIServer, nameOf(o)+" contains the API server: a hold would stop it, and could never end", advice)
			case len(containers) == 0:
				unseen++
				out.add(Unknown, checkAPIServer, nameOf(o)+" has no pod template to look into", "Check by hand that scaling it to zero leaves the API server running.")
			default:
				seen++
			}
		}
	}
	if seen > 0 && unseen+harmful == 0 {
		out.pass(checkAPIServer, "no dependent that is scaled contains the API server")
	}
}
