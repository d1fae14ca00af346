package admin

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/holdfast-k8s/holdfast/internal/cli/terminal"
	"github.com/holdfast-k8s/holdfast/internal/hold/incident"
)

const namesShown = 5

func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprint(n, " ", many)
}

// someOf names the first of total things.
func someOf(names []string, total int) string {
	names = names[:min(len(names), namesShown)]
	if total > len(names) {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), total-len(names))
	}
	return strings.Join(names, ", ")
}

func nodeNames(nodes []NodeStatus) string {
	var names []string
	for _, n := range nodes {
		names = append(names, n.Name)
	}
	return someOf(names, len(names))
}

// DescribeZones says how many nodes of each zone are late. quote sets off a name from a cluster.
func DescribeZones(zones []incident.Zone, quote func(string) string) string {
	var counts []string
	for _, z := range zones {
		name := "no zone"
		if z.Name != "" {
			name = quote(z.Name)
		}
		counts = append(counts, fmt.Sprintf("%s %d/%d", name, z.Late, z.Nodes))
	}
	return strings.Join(counts, ", ")
}

// when gives a time both ways, for a reader in another time zone.
func when(t, now time.Time) string {
	if t.After(now) {
		return fmt.Sprintf("%s (in %s)", timestamp(t), duration.HumanDuration(t.Sub(now)))
	}
	return fmt.Sprintf("%s (%s ago)", timestamp(t), duration.HumanDuration(now.Sub(t)))
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// commandLine returns a command that can be pasted into a shell, and reaches the same cluster.
func (h *Host) commandLine(words ...string) string {
	words = slices.Concat(words, h.opts.Flags)
	for i, word := range words {
		if !plainWord.MatchString(word) {
			words[i] = "'" + strings.ReplaceAll(terminal.Safe(word), "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}
