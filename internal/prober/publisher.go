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
	// publishInterval batches the changes of many tenants into one report.
	publishInterval = 500 * time.Millisecond
	// A report of thousands of tenants gets one part in publishShare of the time, up to maxPublishDelay.
	publishShare    = 20
	maxPublishDelay = 3 * time.Second
	identifyRetry   = time.Minute
)

// Public returns what the admin commands need of a Config.
func (c Config) Public() *status.Config {
	return status.NewConfig(c.SecretName, c.Grace, c.Dependents)
}

// statusPublisher collects the tenants' states into a [status.Report]. A standby
// runs one too, so that its first write as the leader has a full report.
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

// run publishes a report at once and after each change, until ctx ends.
func (p *statusPublisher) run(ctx context.Context, publish func(string)) {
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { _ = wait.PollUntilContextCancel(ctx, identifyRetry, true, p.identify) })

	wait.UntilWithContext(ctx, func(ctx context.Context) {
		began := time.Now()
		text, err := p.report().Encode()
		if err != nil { // Publish nothing, which reads as unknown. The last report would mislead.
			klog.FromContext(ctx).Error(err, "Cannot encode the report for the operator's commands")
		}
		publish(text)
		_ = worker.Sleep(ctx, min(publishShare*time.Since(began), maxPublishDelay))
		select {
		case <-p.changed:
		case <-ctx.Done():
		}
	}, publishInterval)
}

func (p *statusPublisher) report() status.Report {
	p.mu.Lock()
	report := p.header
	report.Tenants = slices.Collect(maps.Values(p.tenants))
	p.mu.Unlock()
	slices.SortFunc(report.Tenants, func(a, report status.Tenant) int {
		return cmp.Or(cmp.Compare(a.Namespace, report.Namespace), cmp.Compare(a.Name, report.Name))
	})
	return report
}

// identify learns the prober's user, whose RBAC holdfast doctor checks. Asking needs no permission.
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
