package drill

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/web"
)

// A check is something that must hold throughout.
type check struct {
	interval time.Duration
	holds    func(context.Context) error
}

// unreadable is a check's error while an API server is away. The checks go by times
// of transition and by generations, so they miss nothing meanwhile.
type unreadable struct{ error }

func (c check) run(ctx context.Context) error {
	for passed := time.Now(); lab.Sleep(ctx, c.interval); {
		err := c.holds(ctx)
		_, away := errors.AsType[unreadable](err)
		switch {
		case err == nil || ctx.Err() != nil:
			passed = time.Now()
		case !away || time.Since(passed) > timeout:
			return err
		}
	}
	return nil
}

func (e *environment) checks(ctx context.Context) ([]check, error) {
	checks := []check{
		{time.Second, e.dependents.checkUntouched},
		{time.Second, e.checkProcesses},
		{5 * time.Second, e.checkRecommendation},
		e.traffic(0), e.traffic(1),
	}
	for _, cluster := range []*lab.Cluster{e.hosted.Cluster, e.standalone} {
		first, err := readReadiness(ctx, cluster)
		if err != nil {
			return nil, err
		}
		checks = append(checks, check{time.Second, func(ctx context.Context) error {
			now, err := readReadiness(ctx, cluster)
			if err != nil {
				return unreadable{err}
			}
			return first.keptIn(now)
		}})
	}
	return checks, nil
}

func (e *environment) checkProcesses(context.Context) error {
	var errs []error
	for _, p := range e.parts {
		for _, r := range p.replicas {
			errs = append(errs, r.unlessDisturbed(func() error { return r.process.Load().CheckRunning() }))
		}
	}
	return errors.Join(errs...)
}

// checkNoRace finds the reports of binaries that were built with -race. A replica's log has
// those of all its processes.
func (e *environment) checkNoRace() (errs error) {
	for _, p := range e.parts {
		for _, r := range p.replicas {
			if process := r.process.Load(); process != nil {
				log, err := os.ReadFile(process.LogPath())
				if report := raceReport.Find(log); report != nil {
					err = fmt.Errorf("%s has a data race:\n%s", r.name, report)
				}
				errs = errors.Join(errs, err)
			}
		}
	}
	return errs
}

var raceReport = regexp.MustCompile(`(?s)WARNING: DATA RACE.*?==========`)

// readiness says since when each node and each web pod has been Ready.
type readiness map[string]metav1.Time

func readReadiness(ctx context.Context, cluster *lab.Cluster) (readiness, error) {
	nodes, nodesErr := cluster.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	pods, podsErr := cluster.Client.CoreV1().Pods(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{LabelSelector: "app=" + web.Name})
	if err := errors.Join(nodesErr, podsErr); err != nil {
		return nil, err
	}
	r := readiness{}
	for _, node := range nodes.Items {
		for _, c := range node.Status.Conditions {
			if c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue && len(node.Spec.Taints) == 0 {
				r[fmt.Sprintf("node %s of %s", node.Name, cluster.Name)] = c.LastTransitionTime
			}
		}
	}
	for _, pod := range pods.Items {
		for _, c := range pod.Status.Conditions {
			if c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue && pod.DeletionTimestamp == nil {
				r[fmt.Sprintf("pod %s of %s", pod.Name, cluster.Name)] = c.LastTransitionTime
			}
		}
	}
	return r, nil
}

// keptIn fails unless all that was Ready has been so ever since.
func (r readiness) keptIn(later readiness) error {
	for name, since := range r {
		if now, ready := later[name]; !ready || !now.Equal(&since) {
			return fmt.Errorf("%s was marked, tainted or evicted", name)
		}
	}
	return nil
}
