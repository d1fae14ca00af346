package examples

import (
	"context"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

// TestControlPlanes is for the hosts whose controller manager cannot be scaled.
func TestControlPlanes(t *testing.T) {
	t.Parallel()
	r := newRig(labtest.Start(t, lab.ClusterOptions{}))
	r.run("kubeadm", kubeadm)
	r.run("kamaji", kamaji)
}

func kubeadm(r *rig) {
	r.ApplyFile(labtest.KubeadmManifest(r, r.example("kubeadm"), "v1.34.3"))

	var pod corev1.Pod
	r.get("/api/v1/namespaces/kube-system/pods/kube-controller-manager", &pod)
	container := pod.Spec.Containers[0]
	r.holds(container.Image, slices.DeleteFunc(container.Command[1:], func(flag string) bool {
		return strings.Contains(flag, "/etc/kubernetes/") // the lab has its own files
	}))
}

func kamaji(r *rig) {
	const path = "/apis/kamaji.clastix.io/v1alpha1/namespaces/default/tenantcontrolplanes/blue"
	r.Apply(`{apiVersion: kamaji.clastix.io/v1alpha1, kind: TenantControlPlane, metadata: {name: blue}}`)
	patch, err := yaml.YAMLToJSON([]byte(labtest.ReadFile(r, r.example("kamaji/patch.yaml"))))
	r.Must(err)
	r.Must(r.Cluster.Client.Discovery().RESTClient().Patch(types.MergePatchType).AbsPath(path).
		Param("fieldValidation", metav1.FieldValidationStrict).Body(patch).Do(r.Context()).Error())

	var plane struct {
		Spec struct {
			ControlPlane struct {
				Deployment struct {
					RegistrySettings struct{ Registry, ControllerManagerImage string }
					ExtraArgs        struct{ ControllerManager []string }
				}
			}
		}
	}
	r.get(path, &plane)
	settings, extra := plane.Spec.ControlPlane.Deployment.RegistrySettings, plane.Spec.ControlPlane.Deployment.ExtraArgs.ControllerManager
	if !slices.Contains(extra, "--hold-witness=false") {
		r.Errorf("with the flags %q, it would dial a tenant's node addresses from the host's network", extra)
	}
	// Kamaji's flags, but for its files and address.
	r.holds(settings.Registry+"/"+settings.ControllerManagerImage, append([]string{
		"--allocate-node-cidrs=true", "--cluster-cidr=10.128.0.0/9", "--service-cluster-ip-range=10.96.0.0/16", "--cluster-name=blue",
		"--controllers=*,bootstrapsigner,tokencleaner", "--leader-elect=true", "--use-service-account-credentials=true",
	}, extra...))
}

// holds runs the binary that is in the image with these flags, through an outage.
func (r *rig) holds(image string, flags []string) {
	if !strings.HasPrefix(image, "registry.example/holdfast-controller-manager") {
		r.Fatalf("the image is %s", image)
	}
	manager := r.StartManager(lab.ControllerManagerOptions{Binary: labtest.HoldfastControllerManager(r), Args: flags}).Process
	const lease = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-controller-manager"
	r.awaitLog(manager, "Starting node controller", 1)
	r.CutAll()
	r.await(map[string]string{lease: `"holdfast.dev/hold":"holding"`})
	r.HealAll()
	r.Eventually("the hold to end", func(context.Context) error {
		got := r.state(lease)
		return labtest.Expect(nil, strings.Contains(got, "holderIdentity") && !strings.Contains(got, "holdfast.dev/hold"), "the Lease is %s", got)
	})

	// The next one need not wait for the Lease to expire.
	manager.Kill()
	r.Must(r.Cluster.Client.Discovery().RESTClient().Delete().AbsPath(lease).Do(r.Context()).Error())
}
