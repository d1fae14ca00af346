package recommender

import (
	"cmp"
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/holdfast-k8s/holdfast/internal/recommender/advice"
	"github.com/holdfast-k8s/holdfast/internal/recommender/checkpoint"
	"github.com/holdfast-k8s/holdfast/internal/recommender/cluster"
	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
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

// A snapshot is what the cluster has for a VPA at one moment.
type snapshot struct {
	now         time.Time
	pods        []*cluster.Pod
	usage       cluster.Usage
	hold        cluster.Hold
	hpa         cluster.HPAMetrics
	budget      cluster.Budget
	largestNode sizing.Resources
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

// reset forgets the history of each container that has any from before the time in the
// VPA's annotation. That needs no record, so it holds after a restart too.
func (s *vpaState) reset(now time.Time) (containers []string) {
	for name, c := range s.containers {
		if began := cmp.Or(c.FirstSample, c.LastKill); !began.IsZero() && began.Before(s.vpa.CountsFrom(now)) {
			*c = container{revision: c.revision, readOnly: c.readOnly, State: checkpoint.State{AbsentSince: c.AbsentSince}}
			c.markUnsaved(now)
			containers = append(containers, name)
		}
	}
	return containers
}

// endCrashLoops returns the containers whose memory is no longer raised for one.
func (s *vpaState) endCrashLoops(now time.Time) (containers []string) {
	for name, c := range s.containers {
		if c.Model.EndCrashLoop(now) {
			c.markUnsaved(now)
			containers = append(containers, name)
		}
	}
	return containers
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
			m.Unraised = 0 < pc.Limit.Memory && pc.Limit.Memory < c.Model.Needed()
			// A node's clock cannot be trusted to say that a sample is from before the hold.
			if ok && !m.At.Before(s.vpa.CountsFrom(snap.now)) && c.addSample(cursor, m.Sample, snap.hold.Active() || snap.hold.Overlaps(m), snap.now) {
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
			if pc.Kill == nil || pc.Kill.At.Before(s.vpa.CountsFrom(now)) || s.containers[pc.Name] == nil && now.Sub(pc.Kill.At) > day {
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
