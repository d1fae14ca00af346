package controllermanager

import (
	"context"
	"fmt"
	"os"

	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/cmd/kube-controller-manager/app"
	"k8s.io/kubernetes/cmd/kube-controller-manager/names"
	tokencontroller "k8s.io/kubernetes/pkg/controller/serviceaccount"
	"k8s.io/kubernetes/pkg/serviceaccount"
)

// tokens fills Secrets of the legacy service account token type.
type tokens struct {
	controller *tokencontroller.TokensController
	workers    int
}

func (tokens) Name() string              { return names.ServiceAccountTokenController }
func (t tokens) Run(ctx context.Context) { t.controller.Run(ctx, t.workers) }

// tokenController returns no controller without a key to sign with. As upstream,
// it acts as the process and pays no heed to --controllers.
func (m *manager) tokenController(ctx context.Context, shared app.ControllerContext) ([]app.Controller, error) {
	log := klog.LoggerWithName(klog.FromContext(ctx), names.ServiceAccountTokenController)
	cfg := m.ComponentConfig.SAController
	if cfg.ServiceAccountKeyFile == "" {
		log.Info("Not running without --service-account-private-key-file")
		return nil, nil
	}

	key, err := keyutil.PrivateKeyFromFile(cfg.ServiceAccountKeyFile)
	if err != nil {
		return nil, fmt.Errorf("--service-account-private-key-file: %w", err)
	}
	opts := tokencontroller.TokensControllerOptions{RootCA: m.Kubeconfig.CAData}
	if opts.TokenGenerator, err = serviceaccount.JWTTokenGenerator(serviceaccount.LegacyIssuer, key); err != nil {
		return nil, fmt.Errorf("--service-account-private-key-file: %w", err)
	}
	if cfg.RootCAFile != "" {
		if opts.RootCA, err = os.ReadFile(cfg.RootCAFile); err == nil {
			_, err = certutil.ParseCertsPEM(opts.RootCA)
		}
		if err != nil {
			return nil, fmt.Errorf("--root-ca-file: %w", err)
		}
	}

	client, err := m.root.Client("tokens-controller")
	if err != nil {
		return nil, err
	}
	core := shared.InformerFactory.Core().V1()
	controller, err := tokencontroller.NewTokensController(log, core.ServiceAccounts(), core.Secrets(), client, opts)
	if err != nil {
		return nil, err
	}
	return []app.Controller{tokens{controller, int(cfg.ConcurrentSATokenSyncs)}}, nil
}
