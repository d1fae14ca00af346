// Package checkpoint keeps what the recommender has learned in the cluster, and reads
// what the stock recommender has.
package checkpoint

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/holdfast-k8s/holdfast/api/recommender/v1alpha1"
	"github.com/holdfast-k8s/holdfast/internal/recommender/cluster"
	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

// version must also rise with the model's own. An older release would otherwise take the
// model for damaged, and overwrite it.
const version = 2

// ErrNewer is the problem of a checkpoint that a later release wrote.
var ErrNewer = errors.New("a newer version of holdfast wrote it")

// State is what is kept of a container. The fields are those of the custom resource.
type State struct {
	Model                                                     sizing.Model
	FirstSample, LastSample, LastKill, AbsentSince, KeepUntil time.Time
}

// Outdated reports whether the model has missed more than a day before the given time.
func (s *State) Outdated(at time.Time) bool { return at.Sub(s.Model.Last()) > 24*time.Hour }

// A Checkpoint is the result of reading one.
type Checkpoint struct {
	VPA       cache.ObjectName
	Container string
	// Target is what was measured. It is empty if the checkpoint does not say.
	Target string
	// Revision is what to name when replacing it. It is empty for a stock checkpoint.
	Revision string
	// State is nil if there is a Problem.
	State   *State
	Problem error
}

// objectName ends in a digest, since a-b and c would otherwise collide with a and b-c.
func objectName(recommender, vpa, container string) string {
	const maxPrefix = 200
	digest := sha256.Sum256([]byte(recommender + "/" + vpa + "/" + container))
	prefix := vpa + "-" + container
	return fmt.Sprintf("%s-%x", strings.TrimRight(prefix[:min(len(prefix), maxPrefix)], ".-"), digest[:6])
}

func encode(recommender string, vpa *cluster.VPA, container string, state *State) (*v1alpha1.RecommenderCheckpoint, error) {
	model, err := state.Model.MarshalBinary()
	if err != nil {
		return nil, err
	}
	return &v1alpha1.RecommenderCheckpoint{
		TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "RecommenderCheckpoint"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       vpa.Namespace,
			Name:            objectName(recommender, vpa.Name, container),
			Labels:          map[string]string{v1alpha1.RecommenderLabel: recommender},
			OwnerReferences: []metav1.OwnerReference{vpa.AsOwner()},
		},
		Spec: v1alpha1.RecommenderCheckpointSpec{
			Version:     version,
			VPA:         vpa.Name,
			Container:   container,
			Target:      vpa.Target.String(),
			Model:       base64.StdEncoding.EncodeToString(model),
			FirstSample: metav1.NewTime(state.FirstSample),
			LastSample:  metav1.NewTime(state.LastSample),
			LastKill:    metav1.NewTime(state.LastKill),
			AbsentSince: metav1.NewTime(state.AbsentSince),
			KeepUntil:   metav1.NewTime(state.KeepUntil),
		},
	}, nil
}

// header is what every version of a checkpoint has.
type header struct {
	Metadata struct{ Namespace, Name, ResourceVersion string }
	Spec     struct {
		Version        int64
		VPA, Container string
	}
}

func (h header) checkpoint(raw json.RawMessage) Checkpoint {
	c := Checkpoint{VPA: cache.NewObjectName(h.Metadata.Namespace, h.Spec.VPA), Container: h.Spec.Container, Revision: h.Metadata.ResourceVersion}
	switch {
	case h.Spec.Version > version:
		c.Problem = ErrNewer
	case h.Spec.Version < 1:
		c.Problem = fmt.Errorf("there is no version %d", h.Spec.Version)
	default:
		c.Target, c.State, c.Problem = decode(raw)
	}
	if c.Problem != nil {
		c.Problem = fmt.Errorf("RecommenderCheckpoint %s: %w", h.Metadata.Name, c.Problem)
	}
	return c
}

func decode(raw json.RawMessage) (target string, _ *State, _ error) {
	var object struct {
		Spec v1alpha1.RecommenderCheckpointSpec
	}
	if err := json.Unmarshal(raw, &object); err != nil {
		return "", nil, err
	}
	spec := object.Spec
	model, err := base64.StdEncoding.DecodeString(spec.Model)
	if err != nil {
		return "", nil, fmt.Errorf("spec.model: %w", err)
	}
	state := &State{
		FirstSample: spec.FirstSample.Time,
		LastSample:  spec.LastSample.Time,
		LastKill:    spec.LastKill.Time,
		AbsentSince: spec.AbsentSince.Time,
		KeepUntil:   spec.KeepUntil.Time,
	}
	if err := state.Model.UnmarshalBinary(model); err != nil {
		return "", nil, fmt.Errorf("spec.model: %w", err)
	}
	return spec.Target, state, nil
}
