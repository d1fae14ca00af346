package controllermanager

import (
	"context"
	"errors"
	"fmt"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/server/mux"
	"k8s.io/client-go/informers"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/controller-manager/pkg/clientbuilder"
	"k8s.io/controller-manager/pkg/healthz"
	"k8s.io/kubernetes/cmd/kube-controller-manager/app"
	"k8s.io/kubernetes/cmd/kube-controller-manager/app/config"
	"k8s.io/kubernetes/cmd/kube-controller-manager/names"

	"github.com/holdfast-k8s/holdfast/internal/controllermanager/lifecycle"
	"github.com/holdfast-k8s/holdfast/internal/controllermanager/rollouts"
	"github.com/holdfast-k8s/holdfast/internal/daemon/tuning"
	"github.com/holdfast-k8s/holdfast/internal/kube/nodehold"
	"github.com/holdfast-k8s/holdfast/internal/kube/witness"
)

// descriptors are controllers that are yet to be built, by name.
type descriptors = map[string]*app.ControllerDescriptor

// manager is what the parts of the process share.
type manager struct {
	*config.CompletedConfig
	hold        holdFlags
	holdMetrics *nodehold.Metrics
	waitMetrics *rollouts.Metrics

	health *healthz.MutableHealthzHandler
	mux    *mux.PathRecorderMux // nil if nothing is served

	// root acts as this process. clients acts as each controller's service
	// account, if that is asked for.
	root, clients clientbuilder.ControllerClientBuilder

	// shared is made for the first set of controllers, and serves the second set
	// of a leader migration too: a process can have only one.
	shared *app.ControllerContext
}

func run(ctx context.Context, c *config.CompletedConfig, hold holdFlags, log tuning.Log) error {
	tuner, err := tuning.New("holdfast-controller-manager", c.Kubeconfig, log)
	if err != nil {
		return err
	}
	defer tuner.Start(ctx)()
	// Events and tokens are tuned too. c.Client and c.Kubeconfig, which are not, are
	// left with the election and with the hold's record on its Lease.
	core, err := corev1client.NewForConfig(tuner.Limit(c.Kubeconfig))
	if err != nil {
		return err
	}

	c.EventBroadcaster.StartStructuredLogging(0)
	c.EventBroadcaster.StartRecordingToSink(&corev1client.EventSinkImpl{Interface: core.Events(metav1.NamespaceAll)})
	defer c.EventBroadcaster.Shutdown()

	m := &manager{CompletedConfig: c, hold: hold, health: healthz.NewMutableHealthzHandler()}
	if hold.enabled {
		m.holdMetrics = nodehold.NewMetrics(legacyregistry.Registerer(), hold.observeOnly)
		m.waitMetrics = rollouts.NewMetrics(legacyregistry.Registerer())
	}
	m.root = tunedClients{clientbuilder.SimpleControllerClientBuilder{ClientConfig: c.Kubeconfig}, tuner.Override}
	m.clients = m.root
	if c.ComponentConfig.KubeCloudShared.UseServiceAccountCredentials {
		m.clients = tunedClients{clientbuilder.NewDynamicClientBuilder(rest.AnonymousClientConfig(c.Kubeconfig), core, metav1.NamespaceSystem), tuner.Override}
	}
	if err := m.serve(ctx); err != nil {
		return err
	}

	if !c.ComponentConfig.Generic.LeaderElection.LeaderElect {
		return m.runControllers(ctx, app.NewControllerDescriptors(), func() {})
	}
	return m.runElected(ctx)
}

// runControllers calls built when it is about to start them, and returns when
// ctx has ended and they have stopped. It may be called again after built.
func (m *manager) runControllers(ctx context.Context, wanted descriptors, built func()) error {
	first := m.shared == nil
	if first {
		var err error
		if m.shared, err = m.newContext(ctx); err != nil {
			return err
		}
	}
	shared := *m.shared
	controllers, err := m.build(ctx, shared, wanted)
	if err != nil {
		return err
	}

	shared.InformerFactory.Start(ctx.Done())
	shared.ObjectOrMetadataInformerFactory.Start(ctx.Done())
	if first {
		defer shared.InformerFactory.Shutdown()
		close(shared.InformersStarted)
	}
	built()

	if len(controllers) == 0 {
		<-ctx.Done()
	} else if !app.RunControllers(ctx, shared, controllers, app.ControllerStartJitter, m.ControllerShutdownTimeout) {
		return errors.New("the controllers did not stop within --controller-shutdown-timeout")
	}
	return nil
}

// build leaves all controllers to upstream but a few: one needs a client that its
// descriptor cannot be given, and the others get their informers from the hold.
func (m *manager) build(ctx context.Context, shared app.ControllerContext, wanted descriptors) ([]app.Controller, error) {
	var controllers []app.Controller
	plain := maps.Clone(wanted)

	if wanted[names.ServiceAccountTokenController] != nil {
		delete(plain, names.ServiceAccountTokenController)
		tokens, err := m.tokenController(ctx, shared)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", names.ServiceAccountTokenController, err)
		}
		for _, c := range tokens {
			m.health.AddHealthChecker(healthz.NamedPingChecker(c.Name()))
		}
		controllers = tokens
	}

	if d := wanted[names.NodeLifecycleController]; d != nil && m.hold.enabled && shared.IsControllerEnabled(d) {
		client, err := m.clients.Client("node-controller") // upstream's name for that controller's service account
		if err != nil {
			return nil, err
		}
		clients := nodehold.Clients{Leases: m.Client.CoordinationV1(), Core: client.CoreV1(), Events: m.EventRecorder, Dial: witness.Direct}
		hold := lifecycle.New(ctx, m.hold.config(m.ComponentConfig), shared.InformerFactory, clients, m.holdMetrics)
		controllers = append(controllers, hold)
		factories := map[string]func() informers.SharedInformerFactory{
			names.NodeLifecycleController: hold.LifecycleInformers,
			names.TaintEvictionController: hold.EvictionInformers,
		}
		if !m.hold.observeOnly {
			grace := m.ComponentConfig.NodeLifecycleController.NodeMonitorGracePeriod.Duration
			waits := rollouts.New(hold, grace, shared.InformerFactory, m.EventRecorder, m.waitMetrics)
			controllers = append(controllers, waits)
			factories[names.DeploymentController] = waits.DeploymentInformers
			factories[names.StatefulSetController] = waits.StatefulSetInformers
			factories[names.DaemonSetController] = waits.DaemonSetInformers
			factories[names.HorizontalPodAutoscalerController] = waits.AutoscalerInformers
		}
		for name, factory := range factories {
			// A controller that is switched off must cost no informer.
			if wanted[name] == nil || !shared.IsControllerEnabled(wanted[name]) {
				continue
			}
			delete(plain, name)
			held := shared
			held.InformerFactory = factory()
			built, err := app.BuildControllers(ctx, held, descriptors{name: wanted[name]}, m.mux, m.health)
			if err != nil {
				return nil, err
			}
			controllers = append(controllers, built...)
		}
	}

	others, err := app.BuildControllers(ctx, shared, plain, m.mux, m.health)
	return append(controllers, others...), err
}
