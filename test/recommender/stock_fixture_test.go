package recommender

import (
	"context"
	"encoding/base64"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	admission "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/admission-controller/logic"
	admissionpod "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/admission-controller/resource/pod"
	"k8s.io/autoscaler/vertical-pod-autoscaler/pkg/admission-controller/resource/pod/patch"
	"k8s.io/autoscaler/vertical-pod-autoscaler/pkg/admission-controller/resource/pod/recommendation"
	admissionvpa "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/admission-controller/resource/vpa"
	vpaclient "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/client/clientset/versioned"
	"k8s.io/autoscaler/vertical-pod-autoscaler/pkg/target"
	controllerfetcher "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/target/controller_fetcher"
	updaterconfig "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/updater/config"
	"k8s.io/autoscaler/vertical-pod-autoscaler/pkg/updater/inplace"
	updater "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/updater/logic"
	"k8s.io/autoscaler/vertical-pod-autoscaler/pkg/updater/priority"
	"k8s.io/autoscaler/vertical-pod-autoscaler/pkg/utils/limitrange"
	vpautil "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/utils/vpa"
	"k8s.io/client-go/informers"

	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

const webhook = `
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: NAMESPACE}
webhooks:
- name: vpa.k8s.io
  admissionReviewVersions: [v1]
  sideEffects: None
  timeoutSeconds: 30
  clientConfig: {url: %q, caBundle: %s}
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: NAMESPACE}}
  rules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]`

// stockParts are the VPA's own admission controller and updater, put together as their main
// functions do, for one namespace. The test says when the updater makes a round.
type stockParts struct {
	updater.Updater
	r *rig
}

// startStock has the updater's default flags, but takes every pod for one that is 12 hours
// old, and updates a single replica.
func (r *rig) startStock() stockParts {
	r.Helper()
	config, client, stop := r.Cluster.Config(), r.Cluster.Client, make(chan struct{})
	r.Cleanup(func() { close(stop) })
	vpas := vpaclient.NewForConfigOrDie(config)
	factory := informers.NewSharedInformerFactoryWithOptions(client, 0, informers.WithNamespace(r.Namespace))
	selectors := target.NewVpaTargetSelectorFetcher(config, client, factory, stop)
	controllers := controllerfetcher.NewControllerFetcher(config, client, factory, time.Minute, time.Hour, 1, stop)
	limits, err := limitrange.NewLimitsRangeCalculator(factory)
	r.Must(err)
	capping := vpautil.NewCappingRecommendationProcessor(limits)
	provider := recommendation.NewProvider(limits, capping)

	_, indexer := vpautil.NewVpasListerWithIndexer(vpas, stop, r.Namespace)
	admit := admission.NewAdmissionServer(admissionpod.NewDefaultPreProcessor(), admissionvpa.NewDefaultPreProcessor(), limits,
		admissionvpa.NewMatcher(indexer, selectors, controllers),
		[]patch.Calculator{patch.NewResourceUpdatesCalculator(provider, resource.QuantityValue{}), patch.NewObservedContainersCalculator()})

	flags := updaterconfig.DefaultUpdaterConfig()
	const minReplicas, lifetime, checksAdmission = 1, 0, false
	u, err := updater.NewUpdater(client, vpas, factory, factory, minReplicas, flags.EvictionRateLimit, flags.EvictionRateBurst,
		flags.EvictionToleranceFraction, checksAdmission, flags.InPlaceSkipDisruptionBudget, flags.DefaultUpdateThreshold, lifetime,
		flags.EvictAfterOOMThreshold, flags.AdmissionControllerStatusLeaseName, r.Namespace, flags.AdmissionControllerStatusLeaseTimeout,
		capping, priority.NewScalingDirectionPodEvictionAdmission(), selectors, controllers, priority.NewProcessor(), r.Namespace, nil,
		[]patch.Calculator{inplace.NewResourceInPlaceUpdatesCalculator(provider), inplace.NewInPlaceUpdatedCalculator()})
	r.Must(err)
	factory.Start(stop)
	factory.WaitForCacheSync(stop)

	server := httptest.NewTLSServer(http.HandlerFunc(admit.Serve))
	r.Cleanup(server.Close)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	r.apply(webhook, server.URL, base64.StdEncoding.EncodeToString(authority))
	return stockParts{u, r}
}

// awaitAdmission returns when the API server would accept the next pod of web, with requests that are ok.
func (s stockParts) awaitAdmission(what string, ok func(corev1.ResourceList) bool) {
	s.r.Helper()
	client, like := s.r.Cluster.Client, s.r.pod("web")
	deployment, err := client.AppsV1().Deployments(s.r.Namespace).Get(s.r.Context(), "web", metav1.GetOptions{})
	s.r.Must(err)
	next := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "next", Labels: like.Labels, OwnerReferences: like.OwnerReferences}, Spec: deployment.Spec.Template.Spec}
	s.r.Eventually(what, func(ctx context.Context) error {
		admitted, err := client.CoreV1().Pods(s.r.Namespace).Create(ctx, next, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err != nil {
			return err
		}
		requests := admitted.Spec.Containers[0].Resources.Requests
		return labtest.Expect(nil, admitted.Annotations["vpaUpdates"] != "" && ok(requests), "it would request %v", requests)
	})
}
