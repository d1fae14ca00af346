package dependent

import (
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

// The annotations that dependency-watchdog and Gardener also read and write.
const (
	// ReplicasAnnotation is the count to restore. dependency-watchdog leaves it
	// behind, so alone it proves no hold.
	ReplicasAnnotation = "dependency-watchdog.gardener.cloud/replicas"
	// IgnoreAnnotation, if true, keeps the workload from being scaled down or restored.
	IgnoreAnnotation = "dependency-watchdog.gardener.cloud/ignore-scaling"
)

// The annotations that holdfast adds. A record is complete without them.
const (
	// HeldForAnnotation names the tenant, so that a healthy one does not
	// restore what another in its namespace has scaled down.
	HeldForAnnotation = "holdfast.dev/held-for"
	// RestoreAnnotation is the workload's scaleUp step, in JSON, for whoever
	// restores it without the config.
	RestoreAnnotation = "holdfast.dev/restore"
	// ShortRunAnnotation says that the workload is scaled up only for a short run, and
	// is still held. Whoever finds it ends the run.
	ShortRunAnnotation = "holdfast.dev/short-run"
	// LastRunAnnotation is when the last short run began, in RFC 3339.
	LastRunAnnotation = "holdfast.dev/last-short-run"
)

// record is a workload's annotations, read as the record of its scaling.
type record map[string]string

// changes is a merge patch of a record: nil removes one.
type changes map[string]*string

func (c changes) patch() patch {
	p := patch{}
	for key, value := range c {
		if key == BriefLabel || key == BriefTenantLabel {
			p.set(value, "metadata", "labels", key)
		} else {
			p.set(value, "metadata", "annotations", key)
		}
	}
	return p
}

func (r record) active() bool {
	_, ok := r[hold.ActiveAnnotation]
	return ok
}

func (r record) inShortRun() bool {
	_, ok := r[ShortRunAnnotation]
	return ok
}

func (r record) ignored() bool {
	ignore, _ := strconv.ParseBool(r[IgnoreAnnotation])
	return ignore
}

func (r record) foreignTo(tenant string) bool {
	owner, ok := r[HeldForAnnotation]
	return ok && owner != tenant && r.active()
}

// since is zero if the record does not say.
func (r record) since() time.Time { return r.time(hold.SinceAnnotation) }

func (r record) time(key string) time.Time {
	t, _ := time.Parse(time.RFC3339, r[key])
	return t
}

func (r record) isOf(tenant string, since time.Time) bool {
	return r.active() && r[HeldForAnnotation] == tenant && r.since().Unix() == since.Unix()
}

// replicas is the count to restore. The workload did run, so one is the answer
// that comes with an error.
func (r record) replicas() (int32, error) {
	n, err := strconv.ParseInt(r[ReplicasAnnotation], 10, 32)
	if err != nil || n < 1 {
		return 1, fmt.Errorf("annotation %s is %.20q, not a count; restoring 1 replica", ReplicasAnnotation, r[ReplicasAnnotation])
	}
	return int32(n), nil
}

func claim(tenant string, since time.Time, plan string) changes {
	return changes{
		hold.ActiveAnnotation: new(""),
		HeldForAnnotation:     &tenant,
		hold.SinceAnnotation:  new(since.UTC().Format(time.RFC3339)),
		RestoreAnnotation:     &plan,
		ShortRunAnnotation:    nil,
	}
}

// removal is the change that removes the record, and is empty if there is none. An ignored
// workload keeps the count, for whoever is going to restore it by hand.
func (r record) removal() changes {
	c := changes{}
	for _, key := range []string{
		hold.ActiveAnnotation, ReplicasAnnotation, HeldForAnnotation, hold.SinceAnnotation, RestoreAnnotation, ShortRunAnnotation, LastRunAnnotation,
		BriefLabel, BriefTenantLabel,
	} {
		if _, ok := r[key]; ok {
			c[key] = nil
		}
	}
	if r.ignored() {
		delete(c, ReplicasAnnotation)
		maps.Copy(c, r.completion())
	}
	return c
}
