package controllermanager

import (
	"context"
	"fmt"

	"k8s.io/apiserver/pkg/server/flagz"
	"k8s.io/apiserver/pkg/server/statusz"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/component-base/compatibility"
	"k8s.io/component-base/configz"
	"k8s.io/component-base/metrics/prometheus/slis"
	zpages "k8s.io/component-base/zpages/features"
	generic "k8s.io/controller-manager/app"
	configv1alpha1 "k8s.io/kube-controller-manager/config/v1alpha1"
	"k8s.io/kubernetes/cmd/kube-controller-manager/app"
	configscheme "k8s.io/kubernetes/pkg/controller/apis/config/scheme"
)

// serve starts the secure port, unless it is turned off. It closes when ctx ends.
func (m *manager) serve(ctx context.Context) error {
	if m.SecureServing == nil {
		return nil
	}
	if err := m.registerConfigz(); err != nil {
		return fmt.Errorf("/configz: %w", err)
	}

	m.mux = generic.NewBaseHandler(&m.ComponentConfig.Generic.Debugging, m.health)
	slis.SLIMetricsWithReset{}.Install(m.mux)
	if utilfeature.DefaultFeatureGate.Enabled(zpages.ComponentFlagz) {
		flagz.Install(m.mux, component, m.Flagz)
	}
	if utilfeature.DefaultFeatureGate.Enabled(zpages.ComponentStatusz) { // last: it lists the others
		statusz.Install(m.mux, component, statusz.NewRegistry(m.versions(), statusz.WithListedPaths(m.mux.ListedPaths())))
	}
	_, _, err := m.SecureServing.Serve(generic.BuildHandlerChain(m.mux, &m.Authorization, &m.Authentication), 0, ctx.Done())
	return err
}

func (m *manager) registerConfigz() error {
	var versioned configv1alpha1.KubeControllerManagerConfiguration
	if err := configscheme.Scheme.Convert(&m.ComponentConfig, &versioned, nil); err != nil {
		return err
	}
	versioned.SetGroupVersionKind(configv1alpha1.SchemeGroupVersion.WithKind("KubeControllerManagerConfiguration"))
	page, err := configz.New(app.ConfigzName)
	if err != nil {
		return err
	}
	return page.Set(&versioned)
}

func (m *manager) versions() compatibility.EffectiveVersion {
	return m.ComponentGlobalsRegistry.EffectiveVersionFor(compatibility.DefaultKubeComponent)
}
