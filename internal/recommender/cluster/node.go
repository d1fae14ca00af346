package cluster

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/recommender/advice"
	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

// A node is a trimmed Node.
type node struct {
	metav1.ObjectMeta
	allocatable sizing.Resources
}

func trimNode(full *corev1.Node) *node {
	return &node{minimalMeta(full), advice.Resources(full.Status.Allocatable)}
}

func (v *View) nodeChanged(old, updated *node) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if updated == nil {
		delete(v.nodes, old.Name)
	} else if v.nodes[updated.Name] = updated.allocatable; old != nil && old.allocatable == updated.allocatable {
		return
	}
	v.largestNode = sizing.Resources{}
	for _, allocatable := range v.nodes {
		v.largestNode = v.largestNode.AtLeast(allocatable)
	}
}

// LargestNode returns the most of each resource that any node can allocate, or zero if no node is known.
func (v *View) LargestNode() sizing.Resources {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.largestNode
}
