package graph_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

const toWeb = `{backendRefs: [{name: web, port: 80}]}`

func TestAttachment(t *testing.T) {
	const listeners = `{name: same, port: 80, protocol: HTTP, hostname: "*.a.test"},
		{name: chosen, port: 81, protocol: HTTP, allowedRoutes: {namespaces: {from: Selector, selector: {matchLabels: {edge: "yes"}}}}},
		{name: tcp, port: 82, protocol: TCP}`
	for name, c := range map[string]struct {
		namespace, parent, hostnames string
		refused                      string
		want                         []string // port and hostnames of each attachment
	}{
		"all that allow it":   {"apps", "", "", "", []string{"80 []"}},
		"a narrower hostname": {"apps", "", "x.y.a.test, b.test", "", []string{"80 [x.y.a.test]"}},
		"a wider hostname":    {"apps", "", `"*.test"`, "", []string{"80 [*.test]"}},
		"the bare domain":     {"apps", "", "a.test", "NoMatchingListenerHostname", nil},
		"a longer label":      {"apps", "", "x.aa.test", "NoMatchingListenerHostname", nil},
		"no such section":     {"apps", "sectionName: absent", "", "NoMatchingParent", nil},
		"the wrong port":      {"apps", "sectionName: same, port: 81", "", "NoMatchingParent", nil},
		"the wrong protocol":  {"apps", "port: 82", "", "NotAllowedByListeners", nil},
		"a chosen namespace":  {"edge", "", "", "", []string{"81 []"}},
		"another namespace":   {"other", "", "", "NotAllowedByListeners", nil},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld()
			add[corev1.Namespace](w, "/edge", `metadata: {labels: {edge: "yes"}}`)
			w.gateway("apps/main", listeners)
			route := add[gatewayv1.HTTPRoute](w, c.namespace+"/r",
				fmt.Sprintf(`spec: {parentRefs: [{namespace: apps, name: main, %s}], hostnames: [%s]}`, c.parent, c.hostnames))
			if c.refused != "" {
				c.refused = "Accepted=False:" + c.refused
			}
			expect(t, "conditions", remarkable(routeStatus(w.statuses(), route).Status.Parents[0].Conditions), c.refused)
			var got []string
			for _, l := range w.listeners() {
				for _, r := range l.Routes {
					got = append(got, fmt.Sprint(l.Port, r.Hostnames))
				}
			}
			expect(t, "attachments", got, c.want)
		})
	}
}

func TestBackendReferences(t *testing.T) {
	const grant = `spec: {from: [{group: gateway.networking.k8s.io, kind: %s, namespace: apps}], to: [{group: "", kind: Service, name: %s}]}`
	for name, c := range map[string]struct{ ref, grant, unresolved string }{
		"a Service":             {`name: web, port: 80`, "", ""},
		"no such Service":       {`name: absent, port: 80`, "", "BackendNotFound"},
		"no such port":          {`name: web, port: 81`, "", "BackendNotFound"},
		"another kind":          {`kind: Bucket, name: web`, "", "InvalidKind"},
		"an external name":      {`name: external, port: 80`, "", "UnsupportedValue"},
		"no grant":              {`namespace: db, name: sql, port: 80`, "", "RefNotPermitted"},
		"a grant":               {`namespace: db, name: sql, port: 80`, fmt.Sprintf(grant, "HTTPRoute", "sql"), ""},
		"a grant of all":        {`namespace: db, name: sql, port: 80`, fmt.Sprintf(grant, "HTTPRoute", "null"), ""},
		"a grant of another":    {`namespace: db, name: sql, port: 80`, fmt.Sprintf(grant, "HTTPRoute", "cache"), "RefNotPermitted"},
		"a grant to other kind": {`namespace: db, name: sql, port: 80`, fmt.Sprintf(grant, "TCPRoute", "sql"), "RefNotPermitted"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld()
			w.service("db/sql")
			add[corev1.Service](w, "apps/external", `spec: {type: ExternalName, ports: [{port: 80}]}`)
			add[gatewayv1.ReferenceGrant](w, "db/grant", c.grant)
			w.gateway("apps/main", open)
			route := w.route("apps/r", `{backendRefs: [{weight: 3, `+c.ref+`}]}`)
			ref := w.listeners()[0].Routes[0].Rules[0].Backends[0]
			expect(t, "resolved", w.backend(ref) != nil, c.unresolved == "")
			expect(t, "weight", ref.Weight, 3)
			if c.unresolved != "" {
				c.unresolved = "ResolvedRefs=False:" + c.unresolved
			}
			expect(t, "conditions", remarkable(routeStatus(w.statuses(), route).Status.Parents[0].Conditions), c.unresolved)
		})
	}
}

func TestEndpoints(t *testing.T) {
	const (
		ready    = `{addresses: [10.0.0.1], conditions: {ready: true}}`
		starting = `{addresses: [10.0.0.2], conditions: {ready: false, serving: false}}`
		leaving  = `{addresses: [10.0.0.3], conditions: {ready: false, serving: true, terminating: true}}`
		gone     = `{addresses: [10.0.0.4], conditions: {ready: false, serving: false, terminating: true}}`
	)
	slice := func(family, port, endpoints string) string {
		return fmt.Sprintf(`{metadata: {labels: {kubernetes.io/service-name: s}}, addressType: %s,
			ports: [{name: other, port: 1}, {name: %s, port: 8080}], endpoints: [%s]}`, family, port, endpoints)
	}
	for name, c := range map[string]struct {
		slices []string
		want   string
	}{
		"only the ready":        {[]string{slice("IPv4", "http", ready+","+starting+","+leaving+","+gone)}, "[10.0.0.1:8080]"},
		"else those that serve": {[]string{slice("IPv4", "http", starting+","+leaving+","+gone)}, "[10.0.0.3:8080]"},
		"in two slices":         {[]string{slice("IPv4", "http", ready), slice("IPv4", "http", ready)}, "[10.0.0.1:8080]"},
		"another port":          {[]string{slice("IPv4", "admin", ready)}, "[]"},
		"dual stack":            {[]string{slice("IPv6", "http", `{addresses: ["fd00::1"]}`), slice("IPv4", "http", ready)}, "[10.0.0.1:8080]"},
		"only the other family": {[]string{slice("IPv6", "http", `{addresses: ["fd00::1"]}`), slice("IPv4", "http", "")}, "[[fd00::1]:8080]"},
		"loopback as a name":    {[]string{slice("FQDN", "http", `{addresses: [127.0.0.1]}`)}, "[]"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld()
			add[corev1.Service](w, "apps/s", `spec: {ipFamilies: [IPv4, IPv6], ports: [{name: http, port: 80}]}`)
			for i, text := range c.slices {
				add[discoveryv1.EndpointSlice](w, fmt.Sprint("apps/s-", i), text)
			}
			w.gateway("apps/main", open)
			w.route("apps/r", `{backendRefs: [{name: s, port: 80}]}`)
			expect(t, "endpoints", fmt.Sprint(addresses(w.backend(w.listeners()[0].Routes[0].Rules[0].Backends[0]))), c.want)
		})
	}
}

func TestInvalidRules(t *testing.T) {
	const unbalanced = `{matches: [{path: {type: RegularExpression, value: "/a)|(/b"}}]}`
	w := newWorld()
	w.gateway("apps/main", open)
	partly := w.route("apps/partly", unbalanced+","+toWeb)
	wholly := w.route("apps/wholly", unbalanced)
	guarded := w.route("apps/guarded", `{matches: [{path: {value: /admin}}], backendRefs: [{name: web, port: 80}],
		filters: [{type: ExtensionRef, extensionRef: {kind: Login, name: a}}]}`)

	s := w.statuses()
	expect(t, "partly", remarkable(routeStatus(s, partly).Status.Parents[0].Conditions), "PartiallyInvalid=True:UnsupportedValue")
	expect(t, "wholly", remarkable(routeStatus(s, wholly).Status.Parents[0].Conditions), "Accepted=False:UnsupportedValue")
	expect(t, "guarded", remarkable(routeStatus(s, guarded).Status.Parents[0].Conditions), "ResolvedRefs=False:InvalidKind")
	routes := w.listeners()[0].Routes
	expect(t, "rules left of the first", len(routes[0].Rules), 1)
	expect(t, "a rule with an unknown filter", routes[1].Rules, []table.Rule{{Matches: []table.Match{{Path: table.PathMatch{Value: "/admin"}}}}})
}

func TestRegularExpressionsMatchWholeValues(t *testing.T) {
	w := newWorld()
	w.gateway("apps/main", open)
	w.route("apps/r", `{matches: [{path: {type: RegularExpression, value: "/a|/b"}}]}`)
	re := w.listeners()[0].Routes[0].Rules[0].Matches[0].Path.Regexp
	for path, want := range map[string]bool{"/a": true, "/b": true, "/ab": false, "/x/b": false} {
		expect(t, path, re.MatchString(path), want)
	}
}

func TestMirrors(t *testing.T) {
	w := newWorld()
	w.gateway("apps/main", open)
	w.route("apps/r", `{backendRefs: [{name: web, port: 80}], filters: [
		{type: RequestMirror, requestMirror: {backendRef: {name: absent, port: 80}}},
		{type: RequestMirror, requestMirror: {backendRef: {name: web, port: 80}, percent: 20}}]}`)
	rule := w.listeners()[0].Routes[0].Rules[0]
	expect(t, "mirrors", rule.Filters.Mirrors, []table.Mirror{{Backend: rule.Backends[0].Backend, Numerator: 20, Denominator: 100}})
}

func TestRouteStatus(t *testing.T) {
	w := newWorld()
	w.gateway("apps/main", open)
	route := add[gatewayv1.HTTPRoute](w, "apps/r", `{spec: {parentRefs: [{name: main}], rules: [`+toWeb+`]},
		status: {parents: [{parentRef: {name: theirs}, controllerName: example.com/other}]}}`)
	theirs := route.Status.Parents[0]

	written := routeStatus(w.statuses(), route)
	expect(t, "the input's entries", len(route.Status.Parents), 1)
	expect(t, "the other controller's entry", written.Status.Parents[0], theirs)
	expect(t, "observedGeneration", written.Status.Parents[1].Conditions[0].ObservedGeneration, route.Generation)
	slices.Reverse(written.Status.Parents)
	expect(t, "a second update", routeStatus(w.statuses(), written), nil)

	edited := route.DeepCopy()
	edited.Generation++
	expect(t, "an update from a graph that is behind", routeStatus(w.statuses(), edited), nil)

	delete(w.objects, ref("Service", "apps/web"))
	later := w.statuses()
	later.Now = metav1.NewTime(epoch.Add(time.Hour))
	conditions := routeStatus(later, written).Status.Parents[1].Conditions
	expect(t, "when Accepted last changed", conditions[0].LastTransitionTime.Time, epoch)
	expect(t, "when ResolvedRefs last changed", conditions[1].LastTransitionTime, later.Now)

	delete(w.objects, ref("Gateway", "apps/main"))
	left := routeStatus(w.statuses(), written).Status.Parents
	expect(t, "entries once the Gateway is gone", len(left), 1)
	expect(t, "the one that is left", left[0], theirs)
}

func TestRetryAndKeepPaths(t *testing.T) {
	w := newWorld()
	w.gateway("apps/main", open)
	route := w.route("apps/r", `{retry: {codes: [502, 503], attempts: 3, backoff: 100ms}}, {retry: {}}, {}`)
	served := w.listeners()[0].Routes[0]
	for i, want := range []table.Retry{{Attempts: 3, Codes: []int{502, 503}, Backoff: 100 * time.Millisecond}, {Attempts: 1}, {}} {
		expect(t, "retry", served.Rules[i].Retry, want)
	}
	expect(t, "keeps paths by default", served.KeepPaths, false)

	for value, conditions := range map[string]string{"true": "", "false": "", "sure": "ResolvedRefs=False:UnsupportedValue"} {
		annotated := route.DeepCopy() // An annotation makes no new generation.
		annotated.Annotations = map[string]string{"holdfast.dev/keep-paths": value}
		w.put(annotated)
		expect(t, "keeps paths with "+value, w.listeners()[0].Routes[0].KeepPaths, value == "true")
		expect(t, "conditions", remarkable(routeStatus(w.statuses(), annotated).Status.Parents[0].Conditions), conditions)
	}
}

func TestProxyProtocolToABackend(t *testing.T) {
	for value, want := range map[string]string{"": "[0 0]", "v2": "[2 2]", "81=v1": "[0 1]", "81=v1, v2": "[2 1]", "2": "[]", "http=v1": "[]"} {
		w := newWorld()
		add[corev1.Service](w, "apps/s", `{metadata: {annotations: {holdfast.dev/proxy-protocol: "`+value+`"}}, spec: {ports: [{port: 80}, {port: 81}]}}`)
		w.gateway("apps/main", open)
		route := w.route("apps/r", `{backendRefs: [{name: s, port: 80}, {name: s, port: 81}]}`)
		var versions []int
		for _, b := range w.update().Table.Backends {
			versions = append(versions, int(b.ProxyProtocol))
		}
		expect(t, value, fmt.Sprint(versions), want)
		expect(t, "a problem is reported", remarkable(routeStatus(w.statuses(), route).Status.Parents[0].Conditions) != "", want == "[]")
	}
}
