package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
	"github.com/holdfast-k8s/holdfast/internal/prober"
	"github.com/holdfast-k8s/holdfast/internal/prober/tenant"
)

func always(object runtime.Object) kubetest.Server {
	return func(*http.Request) (runtime.Object, error) { return object, nil }
}

func forbidden(r *http.Request) (runtime.Object, error) {
	return nil, apierrors.NewForbidden(corev1.Resource(r.URL.Path), "", nil)
}

func notFound(r *http.Request) (runtime.Object, error) {
	return nil, apierrors.NewNotFound(corev1.Resource(r.URL.Path), "")
}

func printed[T any](output T, err error) string {
	return fmt.Sprint(string(kubetest.Must(json.Marshal(output))), " ", err)
}

func TestTheClusterInTrouble(t *testing.T) {
	type command = func(context.Context, *Host) string
	named := func(name string) Selection { return Selection{Names: []string{name}} }
	all, cluster := Selection{Cluster: true}, named("cluster")
	status := func(s Selection) command {
		return func(ctx context.Context, h *Host) string { return printed(h.Status(ctx, s)) }
	}
	holdOf := func(s Selection) command {
		return func(ctx context.Context, h *Host) string { return printed(h.Hold(ctx, s, time.Hour, false)) }
	}
	explain := func(name string) command {
		return func(ctx context.Context, h *Host) string { return printed(h.Explain(ctx, named(name))) }
	}
	release := func(ctx context.Context, h *Host) string { return printed(h.Release(ctx, cluster, false)) }
	answer := func(name string, with kubetest.Server) func(*sentinelCluster) {
		return func(c *sentinelCluster) { c.answers[name] = with }
	}
	observes := answer("binding", always(bindingWith(admissionv1.Audit)))
	blueSecrets := &corev1.SecretList{Items: []corev1.Secret{{ObjectMeta: metav1.ObjectMeta{Namespace: "east", Name: "s", Labels: map[string]string{tenant.Label: "blue"}}}}}
	noSearch := func(c *sentinelCluster) {
		c.answers["secrets"] = always(blueSecrets)
		c.answers["apis"] = func(*http.Request) (runtime.Object, error) {
			c.writes = append(c.writes, "SEARCH")
			return &metav1.APIGroupList{}, nil
		}
	}
	onlyByName := func(name, holder string) func(*sentinelCluster) {
		return func(c *sentinelCluster) {
			for _, other := range []string{"leases", prober.LeaseName, "kube-controller-manager", "holdfast-controller-manager", "holdfast-sentinel"} {
				c.answers[other] = forbidden
			}
			c.answers[name] = always(new(heldLease("kube-system", name, holder, 0)))
		}
	}

	for name, test := range map[string]struct {
		setUp         func(*sentinelCluster)
		run           command
		want, wantNot string
	}{
		"the binding only audits":   {observes, status(all), `"state":"inactive"`, "holds until"},
		"the binding is gone":       {answer("binding", notFound), status(all), `"state":"inactive"`, "holds until"},
		"the binding is unreadable": {answer("binding", forbidden), status(all), `"state":"holding"`, "forbidden"},
		"an observer among all":     {observes, holdOf(all), `"outcome":"skipped"`, "extend-until"},
		"an observer by name":       {observes, holdOf(cluster), `"outcome":"failed"`, "extend-until"},
		"the writers have crashed": {
			answer("leases", func(r *http.Request) (runtime.Object, error) {
				lease := heldLease("holdfast-system", "holdfast-sentinel", "writer", time.Minute)
				if strings.Contains(r.URL.Path, corev1.NamespaceNodeLease) {
					lease = heldLease(corev1.NamespaceNodeLease, "node-0", "node-0", 0)
				}
				return &coordinationv1.LeaseList{Items: []coordinationv1.Lease{lease}}, nil
			}),
			holdOf(cluster), `"outcome":"failed".*1 worker still renews`, "alone holds",
		},
		"a writer returns during the question": {
			func(c *sentinelCluster) {
				c.host.opts.Confirm = func(context.Context, func()) bool {
					c.lease = heldLease("holdfast-system", "holdfast-sentinel", "writer", 0)
					return true
				}
			},
			release, "it is not held", "DELETE",
		},
		"a writer returns just before the deletion": {
			func(c *sentinelCluster) {
				c.answers["holdfast-sentinel-hold"] = func(r *http.Request) (runtime.Object, error) {
					if r.Method == http.MethodDelete && strings.Contains(string(kubetest.Must(io.ReadAll(r.Body))), `"resourceVersion":"7"`) {
						return nil, apierrors.NewConflict(corev1.Resource("serviceaccounts"), "", nil)
					}
					return &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{ResourceVersion: "7", Annotations: c.policy}}, nil
				}
			},
			release, `"outcome":"failed".*a writer has just connected`, `"released"`,
		},
		"a kept node goes with the parameter": {
			answer("nodes", always(&corev1.NodeList{Items: []corev1.Node{{
				ObjectMeta: metav1.ObjectMeta{Name: "node-0", Annotations: map[string]string{hold.OverrideAnnotation: string(hold.OverrideKeep)}},
			}}})),
			release, "1 node is late and still Ready", "failed",
		},
		"only the stock Lease is readable": {
			func(c *sentinelCluster) {
				onlyByName("kube-controller-manager", "m")(c)
				c.answers["secrets"] = always(blueSecrets)
			},
			status(cluster), "cannot look for.*forbidden", "neither",
		},
		"only the chart's Lease is readable": {
			onlyByName("holdfast-controller-manager", "m-holdfast"), status(all), `"part":"controller manager".*tenants are left out`, "null",
		},
		"no search for the cluster": {noSearch, status(cluster), `"state":"holding"`, "SEARCH"},
		"no search for a node":      {noSearch, explain("node/node-1"), `"state":"held"`, "SEARCH"},
		"a search for a tenant":     {noSearch, status(named("blue")), "SEARCH", `"cluster"`},
		"Secrets of one namespace": {
			answer("secrets", func(r *http.Request) (runtime.Object, error) {
				if !strings.Contains(r.URL.Path, "/east/") {
					return forbidden(r)
				}
				return blueSecrets, nil
			}),
			explain("east/blue"), `"subject":"east/blue"`, "forbidden",
		},
		"a long hold": {
			func(c *sentinelCluster) {
				c.policy["holdfast.dev/extend-until"] = "2000-01-01T08:30:00Z"
				c.host.opts.ProberNamespace, c.host.opts.LeaseNamespace = "p", "l"
			},
			explain("cluster"), "hold cluster --for 10h --prober-namespace p --lease-namespace l", "--for 2h",
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := newSentinelCluster(true)
				test.setUp(c)
				got := test.run(t.Context(), c.host)
				got += fmt.Sprint(" ", c.notes.String(), c.writes)
				if !regexp.MustCompile("(?s)"+test.want).MatchString(got) || strings.Contains(got, test.wantNot) {
					t.Errorf("got %s", got)
				}
			})
		})
	}
}
