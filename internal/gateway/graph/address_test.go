package graph_test

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/holdfast-k8s/holdfast/internal/gateway/graph"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
)

func TestParsePool(t *testing.T) {
	for entries, want := range map[string]string{
		"192.0.2.1":                       "[192.0.2.1]",
		"192.0.2.5/31":                    "[192.0.2.4 192.0.2.5]",
		"192.0.2.3,192.0.2.2-192.0.2.4":   "[192.0.2.2 192.0.2.3 192.0.2.4]",
		"fd00::/127":                      "[fd00:: fd00::1]",
		"255.255.255.254-255.255.255.255": "[255.255.255.254 255.255.255.255]",
		"192.0.2.4-192.0.2.2":             "does not follow",
		"192.0.2.4-fd00::1":               "does not follow",
		"fd00::/64":                       "larger than 65536",
		"0.0.0.0":                         "no Gateway can have",
		"gateway.test":                    "is not an address",
	} {
		pool, err := graph.ParsePool(strings.Split(entries, ","))
		if got := fmt.Sprint(pool, err); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", entries, got, want)
		}
	}
}

func newPoolWorld(entry string) *world {
	w := newWorld()
	w.Addressing.Pool = kubetest.Must(graph.ParsePool([]string{entry}))
	return w
}

// writeAddresses writes the Gateways' statuses, and returns each one's address or
// why it has none.
func (w *world) writeAddresses() map[string]string {
	addresses := map[string]string{}
	w.writeStatuses()
	for _, obj := range w.objects {
		g, ok := obj.(*gatewayv1.Gateway)
		if !ok {
			continue
		}
		addresses[g.Name] = remarkable(g.Status.Conditions)
		for _, address := range g.Status.Addresses {
			addresses[g.Name] += address.Value
		}
	}
	return addresses
}

func TestAddressesAreDistinctAndStable(t *testing.T) {
	w := newPoolWorld("192.0.2.0/29")
	for i := range 9 {
		w.gateway(fmt.Sprint("apps/g", i), open)
	}
	replica := w.replica()

	first := w.writeAddresses()
	expect(t, "on another replica", replica.writeAddresses(), first)
	expect(t, "distinct results", len(slices.Compact(slices.Sorted(maps.Values(first)))), 9)
	expect(t, "the youngest", first["g8"], "Programmed=False:AddressNotAssigned")

	delete(w.objects, ref("Gateway", "apps/g0"))
	first["g8"] = first["g0"]
	delete(first, "g0")
	expect(t, "once the oldest is deleted", w.writeAddresses(), first)
}

func TestNobodyTakesAnAddressThatIsHeld(t *testing.T) {
	w := newPoolWorld("192.0.2.0/31")
	older := w.gateway("apps/older", open)
	w.gateway("apps/holder", open)
	before := w.writeAddresses()

	edit(w, older, func(g *gatewayv1.Gateway) {
		g.Spec.Addresses = []gatewayv1.GatewaySpecAddress{{Value: before["holder"]}}
	})
	expect(t, "addresses", w.writeAddresses(), map[string]string{"holder": before["holder"], "older": "Programmed=False:AddressNotUsable"})
}

func TestLoadBalancerServices(t *testing.T) {
	const notProgrammed = graph.ServiceProgrammed + "=False:"
	for name, c := range map[string]struct {
		spec, conditions string
		served           []string
	}{
		"TCP":                  {`ports: [{port: 80}, {port: 81}]`, "", []string{"192.0.2.7:80", "192.0.2.7:81"}},
		"UDP too":              {`ports: [{port: 53}, {port: 53, protocol: UDP}]`, notProgrammed + "UnsupportedProtocol", []string{"192.0.2.7:53"}},
		"a chosen address":     {`ports: [{port: 80}], loadBalancerIP: 192.0.2.7`, "", []string{"192.0.2.7:80"}},
		"a foreign address":    {`ports: [{port: 80}], loadBalancerIP: 192.0.2.8`, notProgrammed + "AddressNotUsable", nil},
		"a range that is none": {`ports: [{port: 80}], loadBalancerSourceRanges: [10.0.0.0]`, notProgrammed + "UnsupportedValue", nil},
	} {
		t.Run(name, func(t *testing.T) {
			w := newPoolWorld("192.0.2.7")
			theirs := add[corev1.Service](w, "apps/theirs", `spec: {type: LoadBalancer, ports: [{port: 1}]}`)
			service := add[corev1.Service](w, "apps/lb", `spec: {type: LoadBalancer, loadBalancerClass: holdfast.dev/gateway, `+c.spec+`}`)
			var served []string
			for _, l := range w.listeners() {
				served = append(served, l.Address.String())
			}
			expect(t, "served", served, c.served)

			written := w.statuses().Service(service)
			expect(t, "conditions", remarkable(written.Status.Conditions), c.conditions)
			expect(t, "addresses", len(written.Status.LoadBalancer.Ingress), min(1, len(served)))
			expect(t, "a second update", w.statuses().Service(written), nil)
			expect(t, "an update of another class's", w.statuses().Service(theirs), nil)

			written.Spec.Type = corev1.ServiceTypeClusterIP
			expect(t, "conditions of a former load balancer", len(w.statuses().Service(written).Status.Conditions), 0)
		})
	}
}

func TestAServiceKeepsItsPort(t *testing.T) {
	const spec = `spec: {type: LoadBalancer, loadBalancerClass: holdfast.dev/gateway, ports: [%s]}`
	for name, replica := range map[string]func(*world) *world{
		"before its status is written": func(w *world) *world { w.update(); return w },
		"on a new replica":             func(w *world) *world { w.writeStatuses(); return w.replica() },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld()
			older := add[corev1.Service](w, "a/older", fmt.Sprintf(spec, "{port: 80}"))
			holder := add[corev1.Service](w, "b/holder", fmt.Sprintf(spec, "{port: 5432}, {port: 53, protocol: UDP}"))
			w = replica(w)
			served := func() (names []string) {
				for _, l := range w.listeners() {
					names = append(names, l.Name)
				}
				return names
			}

			edit(w, older, func(s *corev1.Service) { s.Spec.Ports = append(s.Spec.Ports, corev1.ServicePort{Port: 5432}) })
			w.writeStatuses()
			expect(t, "served", served(), []string{"Service/a/older/80", "Service/b/holder/5432"})
			expect(t, "the newcomer", remarkable(current(w, older).Status.Conditions), graph.ServiceProgrammed+"=False:PortUnavailable")

			w.remove(holder)
			expect(t, "once the holder is gone", served(), []string{"Service/a/older/80", "Service/a/older/5432"})
		})
	}
}

func TestSourceRanges(t *testing.T) {
	const annotated = `metadata: {annotations: {service.beta.kubernetes.io/load-balancer-source-ranges: "10.1.0.0/16, fd00::/8"}}`
	for _, c := range []struct{ metadata, ranges, want string }{
		{"metadata: {}", "", "[]"},
		{"metadata: {}", `" 10.0.0.1/8 "`, "[10.0.0.0/8]"},
		{annotated, "", "[10.1.0.0/16 fd00::/8]"},
		{annotated, "10.2.0.0/16", "[10.2.0.0/16]"},
	} {
		w := newWorld()
		add[corev1.Service](w, "apps/lb", fmt.Sprintf(`{%s, spec: {type: LoadBalancer, loadBalancerClass: holdfast.dev/gateway,
			ports: [{port: 80}], loadBalancerSourceRanges: [%s]}}`, c.metadata, c.ranges))
		ranges := w.listeners()[0].SourceRanges
		expect(t, "ranges", fmt.Sprint(ranges), c.want)
		expect(t, "open to all", ranges == nil, c.want == "[]")
	}
}

func TestStatusesHaveTheAddressOfTheServiceInFront(t *testing.T) {
	w := newWorld()
	w.Addressing = graph.Addressing{Advertise: []netip.Addr{netip.MustParseAddr("10.128.0.5")}, Service: ref("", "system/gateway").NamespacedName}
	g := w.gateway("apps/main", open)
	for _, c := range []struct{ service, want string }{
		{"spec: {clusterIPs: [None]}", "IPAddress 10.128.0.5"},
		{"spec: {clusterIPs: [10.96.0.9]}", "IPAddress 10.96.0.9"},
		{"{spec: {clusterIPs: [10.96.0.9]}, status: {loadBalancer: {ingress: [{ip: 192.0.2.1}]}}}", "IPAddress 192.0.2.1"},
		{"{spec: {clusterIPs: [10.96.0.9]}, status: {loadBalancer: {ingress: [{hostname: lb.test}]}}}", "Hostname lb.test"},
	} {
		add[corev1.Service](w, "system/gateway", c.service)
		w.writeStatuses()
		address := current(w, g).Status.Addresses[0]
		expect(t, c.service, string(*address.Type)+" "+address.Value, c.want)
	}
}
