package main

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func TestDependents(t *testing.T) {
	d, name := newDependents(), types.NamespacedName{Namespace: "shoot", Name: "manager"}
	for i, step := range []struct {
		replicas, ready                int32
		scaledDownAt, down, scaleDowns int // scaledDownAt is a step, or 0 for none
	}{
		{replicas: 1, ready: 1},
		{replicas: 0, ready: 1, scaledDownAt: 1, down: 1, scaleDowns: 1},
		{replicas: 0, ready: 0, scaledDownAt: 1, down: 1, scaleDowns: 1},
		{replicas: 1, ready: 0, down: 1, scaleDowns: 1},
		{replicas: 0, ready: 0, scaledDownAt: 4, down: 1, scaleDowns: 2},
		{replicas: 1, ready: 1, scaleDowns: 2},
	} {
		d.observe(&appsv1.Deployment{
			ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name},
			Spec:       appsv1.DeploymentSpec{Replicas: &step.replicas},
			Status:     appsv1.DeploymentStatus{ReadyReplicas: step.ready},
		}, second(i))
		at, scaledDown := d.scaledDownAt(name)
		if scaledDown != (step.scaledDownAt > 0) || scaledDown && !at.Equal(second(step.scaledDownAt)) {
			t.Errorf("step %d: lowered at %v, want step %d", i, at, step.scaledDownAt)
		}
		if d.down() != step.down || d.scaleDownCount() != step.scaleDowns {
			t.Errorf("step %d: %d down after %d lowerings, want %d after %d", i, d.down(), d.scaleDownCount(), step.down, step.scaleDowns)
		}
	}
}

func TestMarks(t *testing.T) {
	m := newMarks()
	for i, step := range []struct {
		node  string
		ready corev1.ConditionStatus
		first int // a step, or 0 for none
	}{
		{"a", corev1.ConditionTrue, 0},
		{"a", corev1.ConditionUnknown, 1},
		{"b", corev1.ConditionUnknown, 1},
		{"a", corev1.ConditionUnknown, 1},
		{"a", corev1.ConditionTrue, 2},
		{"b", corev1.ConditionTrue, 0},
	} {
		m.observe(&corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: step.node},
			Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: step.ready}}},
		}, second(i))
		if at, marked := m.first(); marked != (step.first > 0) || marked && !at.Equal(second(step.first)) {
			t.Errorf("step %d: first mark at %v, want step %d", i, at, step.first)
		}
	}
}
