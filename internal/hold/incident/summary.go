package incident

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

// A tenant chooses its nodes' names and zones, and must not fill a Lease with them.
const (
	maxZones = 6
	maxNames = 5
)

// Zone counts the nodes of one. Name is empty for those without a zone.
type Zone struct {
	Name  string `json:"name"`
	Late  int    `json:"late"`
	Nodes int    `json:"nodes"`
}

// Summary says which nodes are late.
type Summary struct {
	Nodes int `json:"nodes"`
	Late  int `json:"late"`
	// Zones has those with the most late nodes first, and Names the first few late nodes.
	Zones []Zone   `json:"zones,omitempty"`
	Names []string `json:"names,omitempty"`

	// The rest is for a [Recorder], and as in [Incident].
	dueAt                time.Time
	kept, marked, missed int
}

// Summarize counts nodes. Those that were marked before since are no part of that hold.
func Summarize(nodes iter.Seq[hold.Standing], since time.Time) Summary {
	var sum Summary
	zones := map[string]Zone{}
	for n := range nodes {
		zone := zones[n.Zone]
		zone.Name, zone.Nodes, sum.Nodes = n.Zone, zone.Nodes+1, sum.Nodes+1
		if n.Late {
			zone.Late++
			sum.addLate(n, since)
		}
		zones[n.Zone] = zone
	}
	slices.Sort(sum.Names)
	sum.Names = slices.Clone(sum.Names[:min(len(sum.Names), maxNames)])
	if _, unzoned := zones[""]; !unzoned || len(zones) > 1 {
		sum.Zones = slices.SortedFunc(maps.Values(zones), func(a, b Zone) int {
			return cmp.Or(cmp.Compare(b.Late, a.Late), cmp.Compare(a.Name, b.Name))
		})
		sum.Zones = slices.Clone(sum.Zones[:min(len(sum.Zones), maxZones)])
	}
	return sum
}

func (sum *Summary) addLate(n hold.Standing, since time.Time) {
	sum.Late, sum.Names = sum.Late+1, append(sum.Names, n.Name)
	if !n.MarkedAt.IsZero() {
		if n.MarkedAt.Unix() < since.Unix() {
			return
		}
		if sum.marked++; !n.LetGo {
			sum.missed++
		}
	}
	if n.Kept {
		sum.kept++
	}
	if sum.dueAt.IsZero() || n.DueAt.Before(sum.dueAt) {
		sum.dueAt = n.DueAt
	}
}

// Equal reports whether two summaries, either of which may be nil, tell a reader the same.
func (sum *Summary) Equal(other *Summary) bool {
	if sum == nil || other == nil {
		return sum == other
	}
	return sum.Nodes == other.Nodes && sum.Late == other.Late && slices.Equal(sum.Zones, other.Zones) && slices.Equal(sum.Names, other.Names)
}
