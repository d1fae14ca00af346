package host_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/host"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

const namespace = "tenant"

func TestReplicasStartAndStopTheControllerManager(t *testing.T) {
	for name, start := range map[string]func(context.Context, *lab.Lab, string) (*host.Host, error){
		"full":  host.Start,
		"light": host.StartLight,
	} {
		t.Run(name, func(t *testing.T) {
			ctx, l := t.Context(), labtest.New(t)
			h, err := start(ctx, l, "host")
			labtest.Must(t, err)
			tenant, err := l.StartCluster(ctx, "tenant", lab.ClusterOptions{})
			labtest.Must(t, err)
			labtest.Must(t, h.Deploy(ctx, host.ControlPlane{Namespace: namespace, Tenant: tenant}))
			labtest.Eventually(t, "the tenant's controllers to work", func(ctx context.Context) error {
				_, err := tenant.Client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
				return err
			})
			first := h.Process(namespace, host.ControllerManager)

			h.SetPace(namespace, host.ControllerManager, host.Pace{Stop: host.Never})
			scale(t, h, host.ControllerManager, 0)
			scale(t, h, host.ClusterAutoscaler, 0)
			awaitReady(t, h, host.ClusterAutoscaler, 0)
			labtest.Throughout(t, time.Second, "a stuck process to run", func(context.Context) error {
				if _, exited := first.ExitedAt(); exited {
					return errors.New("it has exited")
				}
				return nil
			})

			h.SetPace(namespace, host.ControllerManager, host.Pace{})
			awaitReady(t, h, host.ControllerManager, 0)
			labtest.Eventually(t, "the process to exit", func(context.Context) error {
				_, exited := first.ExitedAt()
				return labtest.Expect(nil, exited, "it runs")
			})

			const linger = 2 * time.Second
			h.SetPace(namespace, host.ControllerManager, host.Pace{Stop: linger})
			scale(t, h, host.ControllerManager, 1)
			awaitReady(t, h, host.ControllerManager, 1)
			second, lowered := h.Process(namespace, host.ControllerManager), time.Now()
			scale(t, h, host.ControllerManager, 0)
			<-second.Done()
			if exitedAt, _ := second.ExitedAt(); exitedAt.Sub(lowered) < linger {
				t.Errorf("the second process exited after %s, want at least %s", exitedAt.Sub(lowered), linger)
			}
		})
	}
}

func scale(t *testing.T, h *host.Host, name string, replicas int) {
	t.Helper()
	patch := fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas)
	_, err := h.Client.AppsV1().Deployments(namespace).Patch(t.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{})
	labtest.Must(t, err)
}

func awaitReady(t *testing.T, h *host.Host, name string, want int32) {
	t.Helper()
	labtest.Eventually(t, fmt.Sprintf("%s to have %d ready", name, want), func(ctx context.Context) error {
		d, err := h.Client.AppsV1().Deployments(namespace).Get(ctx, name, metav1.GetOptions{})
		if err == nil && d.Status.ReadyReplicas != want {
			return fmt.Errorf("it has %d", d.Status.ReadyReplicas)
		}
		return err
	})
}
