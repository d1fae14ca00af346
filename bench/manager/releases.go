package main

import (
	"context"
	"crypto/rand"
	"fmt"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// createReleases stores Secrets as Helm does for each revision of a release. They are
// random, since Helm's are compressed.
func createReleases(ctx context.Context, client kubernetes.Interface, count, kib int) error {
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(4)
	for i := range count {
		g.Go(func() error {
			name, release := fmt.Sprint("app-", i), make([]byte, kib<<10)
			_, _ = rand.Read(release) // It never fails.
			_, err := client.CoreV1().Secrets(metav1.NamespaceDefault).Create(ctx, &corev1.Secret{
				ObjectMeta: metav1.ObjectMeta{
					Name:   "sh.helm.release.v1." + name + ".v1",
					Labels: map[string]string{"name": name, "owner": "helm", "status": "deployed", "version": "1"},
				},
				Type: "helm.sh/release.v1", Data: map[string][]byte{"release": release},
			}, metav1.CreateOptions{})
			return err
		})
	}
	return g.Wait()
}
