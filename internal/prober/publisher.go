package prober

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	authenticationv1client "k8s.io/client-go/kubernetes/typed/authentication/v1"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/daemon/buildinfo"
	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
	"github.com/holdfast-k8s/holdfast/internal/prober/status"
)

const (
	// publishInterval gathers the changes of many tenants into one bulletin.
	publishInterval = 500 * time.Millisecond
	identifyRetry   = time.Minute
)

// Public returns what the operator's commands need of a Config.
func (c Config) Public() *status.Config {
	return status.NewConfig(c.SecretName, c.Grace, c.Dependents)
}

// publisher gathers what the guards report into the bulletin. A standby has one
// too, so that it is ready with the first write of a new term.
type statusPublisher struct {
	reviews authenticationv1client.SelfSubjectReviewInterface
	changed worker.Signal

	mu      sync.Mutex
	header  status.Report // without the tenants
	tenants map[types.NamespacedName]status.Tenant
}

func newStatusPublisher(cfg Config, opts Options) (*statusPublisher, error) {
	client, err := authenticationv1client.NewForConfig(opts.Cluster)
	if err != nil {
		return nil, err
	}
	return &statusPublisher{
		reviews: client.SelfSubjectReviews(),
		changed: worker.NewSignal(),
		header:  status.Report{Prober: buildinfo.Version(), Config: cfg.Public(), Namespaces: opts.Namespaces},
		tenants: map[types.NamespacedName]status.Tenant{},
	}, nil
}

func (p *statusPublisher) set(id types.NamespacedName, entry status.Tenant) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.tenants[id] != entry {
		p.tenants[id] = entry
		p.changed.Send()
	}
}

func (p *statusPublisher) remove(id types.NamespacedName) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.tenants, id)
	p.changed.Send()
}

// run posts a bulletin at once and after each change, until ctx ends.
func (p *statusPublisher) run(ctx context.Context, publish func(string)) {
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { _ = wait.PollUntilContextCancel(ctx, identifyRetry, true, p.identify) })

	wait.UntilWithContext(ctx, func(ctx context.Context) {
		text, err := p.report().Encode()
		if err != nil { // an empty notice reads as unknown, where the last would mislead
			klog.FromContext(ctx).Error(err, "Cannot encode the report for the operator's commands")
		}
		publish(text)
		select {
		case <-p.changed:
		case <-ctx.Done():
		}
	}, publishInterval)
}

func (p *statusPublisher) report() status.Report {
	p.mu.Lock()
	b := p.header
	b.Tenants = slices.Collect(maps.Values(p.tenants))
	p.mu.Unlock()
	slices.SortFunc(b.Tenants, func(a, b status.Tenant) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return b
}

// identify learns whose rights holdfast doctor is to check. Every user may ask that.
func (p *statusPublisher) identify(ctx context.Context) (done bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, identifyRetry)
	defer cancel()
	review, err := p.reviews.Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err == nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.header.User, p.header.Groups = review.Status.UserInfo.Username, review.Status.UserInfo.Groups
		p.changed.Send()
	}
	return err == nil || apierrors.IsForbidden(err) || apierrors.IsNotFound(err) || apierrors.IsInvalid(err), nil
}
