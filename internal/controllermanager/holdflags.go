package controllermanager

import (
	"fmt"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/kubernetes/pkg/controller/apis/config"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/kube/nodehold"
)

type holdFlags struct {
	enabled, observeOnly, witness bool
	fraction                      float64
	partialTimeout                partialTimeout
}

func (f *holdFlags) register(flags *pflag.FlagSet) {
	f.partialTimeout = partialTimeout(hold.DefaultPartialTimeout)
	flags.BoolVar(&f.enabled, "hold", true, "Keep nodes and their pods Ready when their kubelets are only cut off from the API server.")
	flags.BoolVar(&f.observeOnly, "hold-observe-only", false, "Report holds, but mark nodes as kube-controller-manager does.")
	flags.Float64Var(&f.fraction, "hold-failure-fraction", hold.DefaultFailureFraction, "The share of worker nodes that must be late to hold those on which there is no evidence, over 0 and at most 1.")
	flags.Var(&f.partialTimeout, "hold-partial-timeout", `How long a few cut-off nodes are held, and nodes without evidence while a fifth or more renew, or "never".`)
	flags.BoolVar(&f.witness, "hold-witness", true, "Open TCP connections to the pods and kubelets of late nodes, to tell dead nodes from those that are cut off.")
}

func (f *holdFlags) validate() error {
	if f.fraction > 0 && f.fraction <= 1 { // and so not NaN
		return nil
	}
	return fmt.Errorf("--hold-failure-fraction must be more than 0 and at most 1, not %v", f.fraction)
}

func (f *holdFlags) config(upstream config.KubeControllerManagerConfiguration) nodehold.Config {
	election := upstream.Generic.LeaderElection
	return nodehold.Config{
		Grace:           upstream.NodeLifecycleController.NodeMonitorGracePeriod.Duration,
		StartupGrace:    upstream.NodeLifecycleController.NodeStartupGracePeriod.Duration,
		FailureFraction: f.fraction,
		PartialTimeout:  time.Duration(f.partialTimeout),
		Witness:         f.witness,
		ObserveOnly:     f.observeOnly,
		Lease:           types.NamespacedName{Namespace: election.ResourceNamespace, Name: election.ResourceName},
	}
}

type partialTimeout time.Duration

func (t *partialTimeout) Type() string { return "duration" }

func (t *partialTimeout) String() string {
	if *t == 0 {
		return "never"
	}
	return time.Duration(*t).String()
}

func (t *partialTimeout) Set(text string) error {
	d, err := hold.ParsePartialTimeout(text)
	*t = partialTimeout(d)
	return err
}
