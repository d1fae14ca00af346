package controllers

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

const csiDriver = "disks.example.com"

func (r *rig) testVolumeBinder() {
	r.createVolume("1Gi")
	fitting := r.createVolume("3Gi")
	if claim := r.bindClaim("2Gi"); claim.Spec.VolumeName != fitting {
		r.Errorf("the claim is bound to %s, want %s", claim.Spec.VolumeName, fitting)
	}
}

func (r *rig) testAttachDetach() {
	node := r.Nodes.Names()[0]
	// A real kubelet sets this when it registers.
	_, err := r.CoreV1().Nodes().Patch(r.Context(), node, types.MergePatchType,
		[]byte(`{"metadata": {"annotations": {"volumes.kubernetes.io/controller-managed-attach-detach": "true"}}}`), metav1.PatchOptions{})
	r.Must(err)
	volume := r.createVolume("1Gi")
	r.bindClaim("1Gi")

	spec := podSpec()
	spec.NodeName = node
	spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: app},
	}}}
	create(r.T, r.CoreV1().Pods(r.Namespace), &corev1.Pod{ObjectMeta: appMeta, Spec: spec})

	r.Eventually("a VolumeAttachment", func(ctx context.Context) error {
		list, err := r.StorageV1().VolumeAttachments().List(ctx, metav1.ListOptions{})
		return labtest.Expect(err, slices.ContainsFunc(list.Items, func(a storagev1.VolumeAttachment) bool {
			return a.Spec.Attacher == csiDriver && a.Spec.NodeName == node && ptr.Deref(a.Spec.Source.PersistentVolumeName, "") == volume
		}), "there are %v", list)
	})
}

// createVolume returns the name of an available volume that only claims in the
// namespace ask for: its class has the namespace's name.
func (r *rig) createVolume(size string) string {
	r.Helper()
	volumes := r.CoreV1().PersistentVolumes()
	name := create(r.T, volumes, &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{GenerateName: r.Namespace + "-"},
		Spec: corev1.PersistentVolumeSpec{
			StorageClassName: r.Namespace,
			AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Capacity:         corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(size)},
			PersistentVolumeSource: corev1.PersistentVolumeSource{
				CSI: &corev1.CSIPersistentVolumeSource{Driver: csiDriver, VolumeHandle: r.Namespace + size},
			},
		},
	}).Name
	await(r.T, volumes, name, "an available volume", func(v *corev1.PersistentVolume) bool { return v.Status.Phase == corev1.VolumeAvailable })
	return name
}

func (r *rig) bindClaim(size string) *corev1.PersistentVolumeClaim {
	r.Helper()
	claims := r.CoreV1().PersistentVolumeClaims(r.Namespace)
	create(r.T, claims, &corev1.PersistentVolumeClaim{
		ObjectMeta: appMeta,
		Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: &r.Namespace,
			AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(size)}},
		},
	})
	return await(r.T, claims, app, "the claim to bind", func(c *corev1.PersistentVolumeClaim) bool { return c.Status.Phase == corev1.ClaimBound })
}
