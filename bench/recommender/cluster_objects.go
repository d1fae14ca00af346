package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/vpa"
	"github.com/holdfast-k8s/holdfast/internal/recommender/checkpoint"
	"github.com/holdfast-k8s/holdfast/internal/recommender/cluster"
	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

const (
	clusterNamespaces = 50

	podLabels = `{"app": %[1]q, "role": "controlplane", "controller-revision-hash": "%[1]s-7c9d8b6f54", "statefulset.kubernetes.io/pod-name": "%[1]s-0"}`
	resources = `"resources": {"requests": {"cpu": "500m", "memory": "1Gi"}, "limits": {"memory": "2Gi"}}`
	podSpec   = `{"nodeName": "node", "containers": [{"name": "app", "image": "app", ` + resources + `}, {"name": "proxy", "image": "proxy", ` + resources + `}]}`

	statefulSetJSON = `{"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": %[1]q},
		"spec": {"selector": {"matchLabels": {"app": %[1]q}}, "template": {"metadata": {"labels": {"app": %[1]q}}, "spec": ` + podSpec + `}}}`
	podJSON = `{"apiVersion": "v1", "kind": "Pod", "spec": ` + podSpec + `, "metadata": {"name": "%[1]s-0", "labels": ` + podLabels + `,
		"ownerReferences": [{"apiVersion": "apps/v1", "kind": "StatefulSet", "name": %[1]q, "uid": "1", "controller": true}]}}`
	vpaJSON = `{"apiVersion": "autoscaling.k8s.io/v1", "kind": "VerticalPodAutoscaler", "metadata": {"name": %[1]q}, "spec": {
		"targetRef": {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": %[1]q}, "recommenders": [{"name": "holdfast"}],
		"resourcePolicy": {"containerPolicies": [{"containerName": "*", "minAllowed": {"memory": "64Mi"}, "maxAllowed": {"cpu": "8", "memory": "32Gi"}}]}}}`
)

// noisySample has CPU that varies severalfold, and memory that varies by a fifth.
func noisySample(random *rand.Rand, at time.Time) sizing.Sample {
	return sizing.Sample{At: at, CPU: int64(100 + 100*random.ExpFloat64()), Memory: 1<<30 + random.Int64N(200<<20)}
}

// populatedCluster has no controllers or kubelets: only the recommender reads its objects.
// Each container has a checkpoint with eight days of history.
func populatedCluster(ctx context.Context, l *lab.Lab) (*lab.Cluster, error) {
	c, err := l.StartCluster(ctx, "cluster", lab.ClusterOptions{})
	if err != nil {
		return nil, err
	}
	for _, install := range []func(context.Context, *lab.Cluster) error{vpa.InstallCRDs, vpa.InstallCheckpointCRD} {
		if err := install(ctx, c); err != nil {
			return nil, err
		}
	}
	client, err := cluster.NewClient(c.Config())
	if err != nil {
		return nil, err
	}
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(16)
	for i := range clusterWorkloads {
		namespace := fmt.Sprint("namespace-", i%clusterNamespaces)
		if i < clusterNamespaces {
			if err := c.EnsureNamespace(ctx, namespace); err != nil {
				return nil, errors.Join(err, g.Wait())
			}
		}
		g.Go(func() error {
			return createWorkload(ctx, client, namespace, fmt.Sprint("workload-", i), rand.New(rand.NewPCG(2, uint64(i))))
		})
	}
	return c, g.Wait()
}

func createWorkload(ctx context.Context, client *cluster.Client, namespace, name string, random *rand.Rand) error {
	var created metav1.PartialObjectMetadata
	for _, object := range []struct {
		resource schema.GroupVersionResource
		format   string
	}{
		{schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "statefulsets"}, statefulSetJSON},
		{schema.GroupVersionResource{Version: "v1", Resource: "pods"}, podJSON},
		{vpav1.SchemeGroupVersion.WithResource("verticalpodautoscalers"), vpaJSON},
	} {
		var err error
		request := client.Request(http.MethodPost, object.resource, namespace)
		if created, err = cluster.Send[metav1.PartialObjectMetadata](ctx, request, runtime.ContentTypeJSON, json.RawMessage(fmt.Sprintf(object.format, name))); err != nil {
			return err
		}
	}

	owner := &cluster.VPA{ObjectMeta: created.ObjectMeta, Target: cluster.Ref{Kind: "StatefulSet", Name: name}}
	for _, container := range []string{"app", "proxy"} {
		now := time.Now()
		state := &checkpoint.State{FirstSample: now.AddDate(0, 0, -8), LastSample: now}
		for at := state.FirstSample; at.Before(now); at = at.Add(5 * time.Minute) {
			state.Model.Add(noisySample(random, at))
		}
		if _, _, err := (checkpoint.Store{Client: client, Recommender: "holdfast"}).Save(ctx, owner, container, state, ""); err != nil {
			return err
		}
	}
	return nil
}
