package recommender

import (
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/holdfast-k8s/holdfast/internal/recommender/advice"
	"github.com/holdfast-k8s/holdfast/internal/recommender/cluster"
)

const (
	// cursorLifetime is how long a pod is remembered after it was last seen.
	cursorLifetime = 15 * time.Minute
	// absentLifetime is how long the history of a removed container awaits a rollback.
	absentLifetime = 7 * day
)

// A vpaState is what is known of one VPA. Its methods do no I/O. Those in this file need mu.
type vpaState struct {
	// saving is held for as long as a checkpoint is written, and taken before mu.
	saving sync.Mutex

	mu sync.Mutex
	// vpa is as last seen, and goneSince zero while it is in scope.
	vpa       *cluster.VPA
	goneSince time.Time
	// loaded says that the checkpoints have been read. Nothing is learned before.
	loaded     bool
	fetching   bool // the first attempt to read the history from Prometheus
	containers map[string]*container
	// status is the last that was decided.
	status advice.Status
	// urgent says that the status has an OOM raise that is not yet written.
	urgent bool
	// overwritten is the resource version that the last written status replaced.
	overwritten string
	// warned has the reasons of the warnings that need not be repeated.
	warned sets.Set[reason]
}

// A snapshot is a VPA's pods, usage and hold at one moment.
type snapshot struct {
	now   time.Time
	pods  []*cluster.Pod
	usage cluster.Usage
	hold  cluster.Hold
	// unsupported is why the pods cannot be found, or nil.
	unsupported error
}

// A newKill is an OOM kill that has just been counted.
type newKill struct {
	pod, container string
	needed         int64
}

func newVPAState(vpa *cluster.VPA) *vpaState {
	return &vpaState{vpa: vpa, containers: map[string]*container{}, warned: sets.New[reason]()}
}

// track takes note of the VPA as it is now.
func (s *vpaState) track(vpa *cluster.VPA, now time.Time) {
	switch {
	case vpa.Target != s.vpa.Target:
		s.status = advice.Status{}
		for _, c := range s.containers {
			*c = container{revision: c.revision, readOnly: c.readOnly}
			c.AbsentSince = now
			c.markUnsaved(now)
		}
	case vpa.UID != s.vpa.UID:
		// It was deleted and made again, and the checkpoints went with their owner.
		for _, c := range s.containers {
			c.markUnsaved(now)
		}
	}
	s.vpa, s.goneSince = vpa, time.Time{}
}

func (s *vpaState) container(name string) *container {
	if s.containers[name] == nil {
		s.containers[name] = new(container)
	}
	return s.containers[name]
}

func (s *vpaState) policy(settings advice.Settings, container string) advice.Policy {
	return settings.Policy(container, s.vpa.Policies, s.vpa.Annotations)
}

// learnUsage counts the samples that are new, and returns their number. It also
// finds out which containers the workload has.
func (s *vpaState) learnUsage(snap snapshot) (samples int) {
	running := false
	for _, pod := range snap.pods {
		if pod.Finished {
			continue
		}
		running = true
		for _, pc := range pod.Containers {
			c := s.container(pc.Name)
			c.lastSeen = snap.now
			cursor := c.cursorOf(pod.Name, snap.now)
			if pc.Kill == nil && cursor.kill.IsZero() {
				cursor.kill = time.Unix(0, 0) // Its first kill will count as new, whatever its node's clock says.
			}
			m, ok := snap.usage[cluster.ContainerName{Pod: cache.MetaObjectToName(pod), Container: pc.Name}]
			// A node's clock cannot be trusted to say that a sample is from before the hold.
			if ok && c.addSample(cursor, m.Sample, snap.hold.Active() || snap.hold.Overlaps(m), snap.now) {
				c.comparison.add(m.Sample, s.status.Container(pc.Name), s.vpa.Status.Container(pc.Name))
				samples++
			}
		}
	}
	for _, c := range s.containers {
		// A workload without pods, such as a CronJob between runs, keeps its containers.
		if absent := !c.lastSeen.Equal(snap.now); running && absent != c.absent() {
			if c.AbsentSince = (time.Time{}); absent {
				c.AbsentSince = snap.now
			}
			c.markUnsaved(snap.now)
		}
	}
	return samples
}

// learnKills counts the kills that are new.
func (s *vpaState) learnKills(pods []*cluster.Pod, settings advice.Settings, now time.Time) (kills []newKill) {
	for _, pod := range pods {
		for _, pc := range pod.Containers {
			// An old, finished pod must not bring back a container that was removed.
			if pc.Kill == nil || s.containers[pc.Name] == nil && now.Sub(pc.Kill.At) > day {
				continue
			}
			c := s.container(pc.Name)
			if needed := c.addKill(c.cursorOf(pod.Name, now), pc.Kill, s.policy(settings, pc.Name).Bump, now); needed > 0 {
				kills = append(kills, newKill{pod.Name, pc.Name, needed})
			}
		}
	}
	return kills
}

// forgetPods drops the cursors of pods that are gone.
func (s *vpaState) forgetPods(now time.Time) {
	for _, c := range s.containers {
		maps.DeleteFunc(c.pods, func(_ string, m *podCursor) bool { return now.Sub(m.seen) > cursorLifetime })
	}
}

// decide returns the status that should follow the published one.
func (s *vpaState) decide(published advice.Status, snap snapshot, settings advice.Settings) advice.Status {
	var cases []advice.Case
	for _, name := range slices.Sorted(maps.Keys(s.containers)) {
		if c, policy := s.containers[name], s.policy(settings, name); !c.absent() && !policy.Off() {
			// A few minutes of usage must not reduce a recommendation that rests on a longer history.
			held := snap.hold.Active() || s.fetching || c.keepsInherited()
			cases = append(cases, advice.Case{Model: &c.Model, Policy: policy, Published: published.Container(name), Held: held})
		}
	}

	circumstances := advice.Circumstances{NoPods: len(snap.pods) == 0, FetchingHistory: s.fetching, Held: snap.hold.Active()}
	if snap.unsupported != nil {
		circumstances.Unsupported = snap.unsupported.Error()
	}
	var containers []advice.Container
	for _, c := range cases {
		c.Floor = settings.Floor.Share(len(cases))
		if decided := c.Decide(); !decided.Empty() {
			containers = append(containers, decided)
			circumstances.Young = circumstances.Young || s.containers[decided.Name].young()
		}
	}
	return published.Next(containers, circumstances, s.vpa.Generation, snap.now)
}
