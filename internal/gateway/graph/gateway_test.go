package graph_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
	"github.com/holdfast-k8s/holdfast/internal/lab/pki"
)

// certificates adds the Secrets apps/good, apps/bad and vault/good, and the ConfigMap apps/ca.
func (w *world) certificates() {
	authority := kubetest.Must(pki.NewAuthority("test"))
	for _, name := range []string{"apps/good", "vault/good"} {
		add[corev1.Secret](w, name, "").Data = map[string][]byte{"tls.crt": authority.Cert, "tls.key": authority.Key}
	}
	add[corev1.Secret](w, "apps/bad", "").Data = map[string][]byte{"tls.crt": authority.Cert}
	add[corev1.ConfigMap](w, "apps/ca", "").Data = map[string]string{"ca.crt": string(authority.Cert)}
}

func https(refs string) string {
	return `{name: https, port: 443, protocol: HTTPS, tls: {certificateRefs: [` + refs + `]}}`
}

// usable leaves out the listeners that only keep their hostname.
func usable(listeners []table.Listener) []table.Listener {
	return slices.DeleteFunc(slices.Clone(listeners), func(l table.Listener) bool { return l.Protocol == table.HTTPS && len(l.Certificates) == 0 })
}

const idle = " Programmed=False:Invalid"

func TestListeners(t *testing.T) {
	for name, c := range map[string]struct {
		listeners string
		first     string // the first listener's conditions
		served    int
	}{
		"HTTP":                   {open, "", 1},
		"UDP":                    {`{name: a, port: 53, protocol: UDP}, {name: b, port: 53, protocol: TCP}`, "Accepted=False:UnsupportedProtocol" + idle, 1},
		"a certificate":          {https(`{name: good}`), "", 1},
		"no such Secret":         {https(`{name: absent}`), "ResolvedRefs=False:InvalidCertificateRef" + idle, 0},
		"a Secret with no key":   {https(`{name: bad}`), "ResolvedRefs=False:InvalidCertificateRef" + idle, 0},
		"one of two is good":     {https(`{name: bad}, {name: good}`), "ResolvedRefs=False:InvalidCertificateRef", 1},
		"another's Secret":       {https(`{namespace: vault, name: good}`), "ResolvedRefs=False:RefNotPermitted" + idle, 0},
		"another's absent one":   {https(`{namespace: vault, name: absent}`), "ResolvedRefs=False:RefNotPermitted" + idle, 0},
		"a kind that cannot fit": {`{name: a, port: 80, protocol: HTTP, allowedRoutes: {kinds: [{kind: TCPRoute}]}}`, "ResolvedRefs=False:InvalidRouteKinds", 1},
		"HTTPS and passthrough":  {https(`{name: good}`) + `, {name: b, port: 443, hostname: a.test, protocol: TLS, tls: {mode: Passthrough}}`, "", 2},
		"two protocols": {
			open + `, {name: b, port: 80, protocol: TCP}`,
			"Accepted=False:ProtocolConflict" + idle + " Conflicted=True:ProtocolConflict", 0,
		},
		"one hostname twice": {
			https(`{name: good}`) + `, {name: b, port: 443, protocol: TLS, tls: {mode: Passthrough}}`,
			"Accepted=False:HostnameConflict" + idle + " Conflicted=True:HostnameConflict", 0,
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld()
			w.certificates()
			g := w.gateway("apps/main", c.listeners)
			expect(t, "conditions", remarkable(w.statuses().Gateway(g).Status.Listeners[0].Conditions), c.first)
			expect(t, "listeners served", len(usable(w.listeners())), c.served)
		})
	}
}

func TestGatewayConditions(t *testing.T) {
	for name, c := range map[string]struct{ spec, want string }{
		"valid":               {`listeners: [` + open + `]`, ""},
		"one listener is not": {`listeners: [` + open + `, {name: b, port: 1, protocol: UDP}]`, "Accepted=True:ListenersNotValid"},
		"none is":             {`listeners: [{name: b, port: 1, protocol: UDP}]`, "Accepted=False:ListenersNotValid" + idle},
		"a hostname":          {`listeners: [` + open + `], addresses: [{type: Hostname, value: a.test}]`, "Accepted=False:UnsupportedAddress" + idle},
		"a foreign address":   {`listeners: [` + open + `], addresses: [{value: 192.0.2.1}]`, "Programmed=False:AddressNotUsable"},
		"parameters":          {`listeners: [` + open + `], infrastructure: {parametersRef: {name: a}}`, "Accepted=False:InvalidParameters" + idle},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld()
			g := add[gatewayv1.Gateway](w, "apps/main", `spec: {gatewayClassName: ours, `+c.spec+`}`)
			updated := w.statuses().Gateway(g)
			expect(t, "conditions", remarkable(updated.Status.Conditions), c.want)
			expect(t, "a second update", w.statuses().Gateway(updated), nil)
		})
	}
}

func TestAnotherControllersGatewayIsLeftAlone(t *testing.T) {
	w := newWorld()
	class := add[gatewayv1.GatewayClass](w, "/theirs", `spec: {controllerName: example.com/other}`)
	g := add[gatewayv1.Gateway](w, "apps/main", `spec: {gatewayClassName: theirs, listeners: [`+open+`]}`)
	route := w.route("apps/a", `{}`)
	s := w.statuses()
	if s.GatewayClass(class) != nil || s.Gateway(g) != nil || routeStatus(s, route) != nil || len(w.listeners()) > 0 {
		t.Error("it was served, or given a status")
	}
}

func TestClientValidationFailsClosed(t *testing.T) {
	for authority, served := range map[string]bool{"ca": true, "absent": false} {
		w := newWorld()
		w.certificates()
		add[gatewayv1.Gateway](w, "apps/main", fmt.Sprintf(`spec: {gatewayClassName: ours, listeners: [%s],
			tls: {frontend: {default: {validation: {caCertificateRefs: [{kind: ConfigMap, name: %s}]}}}}}`, https(`{name: good}`), authority))
		listeners := usable(w.listeners())
		expect(t, "served with the authority "+authority, len(listeners) == 1, served)
		for _, l := range listeners {
			if l.ClientValidation == nil || l.ClientValidation.Optional {
				t.Errorf("client validation is %+v", l.ClientValidation)
			}
		}
	}
}

func TestGatewaysOnOneAddress(t *testing.T) {
	const tcp, displaced = `{name: tcp, port: 80, protocol: TCP}`, "Accepted=False:PortUnavailable" + idle
	for name, c := range map[string]struct{ older, newer, want string }{
		"HTTP is shared":            {open, open, ""},
		"TCP is not":                {tcp, tcp, displaced},
		"nor is a port":             {open, tcp, displaced},
		"nor a hostname under TLS":  {https(`{name: good}`), https(`{name: good}`), displaced},
		"but another hostname fits": {https(`{name: good}`), `{name: b, port: 443, hostname: a.test, protocol: TLS, tls: {mode: Passthrough}}`, ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld()
			w.certificates()
			older, newer := w.gateway("apps/z", c.older), w.gateway("apps/a", c.newer)
			expect(t, "the older", remarkable(w.statuses().Gateway(older).Status.Listeners[0].Conditions), "")
			expect(t, "the newer", remarkable(w.statuses().Gateway(newer).Status.Listeners[0].Conditions), c.want)
		})
	}
}

func TestAServiceCannotTakeAGatewaysPort(t *testing.T) {
	w := newWorld()
	const balancer = `spec: {type: LoadBalancer, loadBalancerClass: holdfast.dev/gateway, ports: [{port: %d}]}`
	older := add[corev1.Service](w, "tenant/older", fmt.Sprintf(balancer, 80))
	g := w.gateway("apps/main", open)
	first := add[corev1.Service](w, "tenant/z", fmt.Sprintf(balancer, 81))
	second := add[corev1.Service](w, "tenant/a", fmt.Sprintf(balancer, 81))

	const displaced = "holdfast.dev/Programmed=False:PortUnavailable"
	s := w.statuses()
	expect(t, "the Gateway", remarkable(s.Gateway(g).Status.Listeners[0].Conditions), "")
	expect(t, "the older Service", remarkable(s.Service(older).Status.Conditions), displaced)
	expect(t, "the first of two Services", remarkable(s.Service(first).Status.Conditions), "")
	expect(t, "the second", remarkable(s.Service(second).Status.Conditions), displaced)
}

func TestAPortInUseShowsInTheStatus(t *testing.T) {
	w := newWorld()
	g := w.gateway("apps/main", open)
	s := w.statuses()
	s.Unserved = map[string]error{w.listeners()[0].Name: errors.New("address already in use")}
	status := s.Gateway(g).Status
	expect(t, "the listener", remarkable(status.Listeners[0].Conditions), "Accepted=False:PortUnavailable"+idle)
	expect(t, "the Gateway", remarkable(status.Conditions), "Accepted=False:ListenersNotValid"+idle)
}
