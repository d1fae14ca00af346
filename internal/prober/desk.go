package prober

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	authenticationv1client "k8s.io/client-go/kubernetes/typed/authentication/v1"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/daemon/buildinfo"
	"github.com/holdfast-k8s/holdfast/internal/prober/status"
)

const (
	// editionInterval gathers the changes of many tenants into one bulletin.
	editionInterval = 500 * time.Millisecond
	identifyRetry   = time.Minute
)

// Public returns what the operator's commands need of a Config.
func (c Config) Public() *status.Config {
	return status.NewConfig(c.SecretName, c.Grace, c.Dependents)
}

// desk gathers what the guards report into the bulletin. A standby has one
// too, so that it is ready with the first write of a new term.
type desk struct {
	reviews authenticationv1client.SelfSubjectReviewInterface
	changed chan struct{}

	mu      sync.Mutex
	head    status.Report // without the tenants
	tenants map[types.NamespacedName]status.Tenant
}

func newDesk(cfg Config, opts Options) (*desk, error) {
	client, err := authenticationv1client.NewForConfig(opts.Cluster)
	if err != nil {
		return nil, err
	}
	return &desk{
		reviews: client.SelfSubjectReviews(),
		changed: make(chan struct{}, 1),
		head:    status.Report{Prober: buildinfo.Version(), Config: cfg.Public(), Namespaces: opts.Namespaces},
		tenants: map[types.NamespacedName]status.Tenant{},
	}, nil
}

func (d *desk) file(id types.NamespacedName, entry status.Tenant) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.tenants[id] != entry {
		d.tenants[id] = entry
		d.touch()
	}
}

func (d *desk) remove(id types.NamespacedName) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.tenants, id)
	d.touch()
}

func (d *desk) touch() {
	select {
	case d.changed <- struct{}{}:
	default:
	}
}

// run posts a bulletin at once and after each change, until ctx ends.
func (d *desk) run(ctx context.Context, post func(string)) {
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { _ = wait.PollUntilContextCancel(ctx, identifyRetry, true, d.identify) })

	wait.UntilWithContext(ctx, func(ctx context.Context) {
		text, err := d.edition().Encode()
		if err != nil { // an empty notice reads as unknown, where the last would mislead
			klog.FromContext(ctx).Error(err, "Cannot encode the report for the operator's commands")
		}
		post(text)
		select {
		case <-d.changed:
		case <-ctx.Done():
		}
	}, editionInterval)
}

func (d *desk) edition() status.Report {
	d.mu.Lock()
	b := d.head
	b.Tenants = slices.Collect(maps.Values(d.tenants))
	d.mu.Unlock()
	slices.SortFunc(b.Tenants, func(a, b status.Tenant) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return b
}

// identify learns whose rights holdfast doctor is to check. Every user may ask that.
func (d *desk) identify(ctx context.Context) (done bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, identifyRetry)
	defer cancel()
	review, err := d.reviews.Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err == nil {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.head.User, d.head.Groups = review.Status.UserInfo.Username, review.Status.UserInfo.Groups
		d.touch()
	}
	return err == nil || refusal(err), nil
}
