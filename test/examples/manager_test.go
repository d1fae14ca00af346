package examples

import (
	"os"
	"os/exec"
	"path/filepath"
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
	cluster, err := labtest.New(t).StartCluster(t.Context(), "cluster", lab.ClusterOptions{})
	labtest.Must(t, err)
	r := newRig(t, cluster)
	r.turn("kubeadm", kubeadm)
	r.turn("kamaji", kamaji)
}

func kubeadm(r *rig) {
	program, dir := labtest.Program(r, "kubeadm"), r.TempDir()
	// The address is never dialled; without one, kubeadm wants a default route.
	config, err := r.cluster.Lab().WriteFile("kubeadm.yaml", []byte(`apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: 192.0.2.1}
patches: {directory: "`+r.example("kubeadm")+`"}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v1.34.3
`))
	r.must(err)
	render := exec.CommandContext(r.Context(), program, "init", "phase", "control-plane", "controller-manager", "--dry-run", "--config", config)
	render.Env, render.Stderr = []string{"KUBEADM_INIT_DRYRUN_DIR=" + dir}, os.Stderr
	r.must(render.Run())
	r.apply(string(r.read(filepath.Join(dir, "kube-controller-manager.yaml"))))

	var pod corev1.Pod
	r.get("/api/v1/namespaces/kube-system/pods/kube-controller-manager", &pod)
	container := pod.Spec.Containers[0]
	r.holds(container.Image, slices.DeleteFunc(container.Command[1:], func(flag string) bool {
		return strings.Contains(flag, "/etc/kubernetes/") // the lab has its own files
	}))
}

func kamaji(r *rig) {
	const path = "/apis/kamaji.clastix.io/v1alpha1/namespaces/default/tenantcontrolplanes/blue"
	r.apply(`{apiVersion: kamaji.clastix.io/v1alpha1, kind: TenantControlPlane, metadata: {name: blue}}`)
	patch, err := yaml.YAMLToJSON(r.read(r.example("kamaji/patch.yaml")))
	r.must(err)
	r.must(r.cluster.Client.Discovery().RESTClient().Patch(types.MergePatchType).AbsPath(path).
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
	manager, err := r.cluster.StartControllerManager(r.Context(), lab.ControllerManagerOptions{
		Binary: labtest.HoldfastControllerManager(r), Name: filepath.Base(r.Name()), AsKubeadm: true, Args: flags,
	})
	r.must(err)
	r.Cleanup(manager.Kill)

	const lease = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-controller-manager"
	r.awaitLog(manager, "Starting node controller", 1)
	r.cut()
	r.await(map[string]string{lease: `"holdfast.dev/hold":"holding"`})
	r.heal()
	r.await(map[string]string{lease: `"metadata":{}`})

	// The next one need not wait for the Lease to expire.
	manager.Kill()
	r.must(r.cluster.Client.Discovery().RESTClient().Delete().AbsPath(lease).Do(r.Context()).Error())
}
