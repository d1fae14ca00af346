package control

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// A Selection says which nodes of a cluster are meant.
type Selection struct {
	// Zone, if not empty, leaves out the nodes of other zones.
	Zone string
	// Nodes is a share such as 70%, a count, or names. Empty means all.
	Nodes []string
}

// pick returns the selected nodes among the candidates. A share, rounded up, or a
// count takes the first ones, so that a larger one includes a smaller.
func (s Selection) pick(candidates []string) ([]string, error) {
	if len(s.Nodes) == 0 {
		return candidates, nil
	}
	if !slices.ContainsFunc(s.Nodes, isAmount) {
		for _, name := range s.Nodes {
			if !slices.Contains(candidates, name) {
				return nil, fmt.Errorf("no node is named %q%s among the workers, which alone take faults", name, s.inZone())
			}
		}
		return s.Nodes, nil
	}
	if len(s.Nodes) > 1 {
		return nil, errors.New("give one share, one count, or node names, but no mixture")
	}

	amount := s.Nodes[0]
	if number, isShare := strings.CutSuffix(amount, "%"); isShare {
		percent, err := strconv.ParseFloat(number, 64)
		if valid := err == nil && percent > 0 && percent <= 100; !valid {
			return nil, fmt.Errorf("a share must be above 0%% and at most 100%%, not %s", amount)
		}
		return candidates[:int(math.Ceil(percent*float64(len(candidates))/100))], nil
	}
	count, err := strconv.Atoi(amount)
	if err != nil || count < 1 || count > len(candidates) {
		return nil, fmt.Errorf("a count must be from 1 to the %d nodes%s, not %s", len(candidates), s.inZone(), amount)
	}
	return candidates[:count], nil
}

func (s Selection) inZone() string {
	if s.Zone == "" {
		return ""
	}
	return " in zone " + s.Zone
}

func isAmount(arg string) bool {
	_, err := strconv.ParseFloat(arg, 64)
	return err == nil || strings.HasSuffix(arg, "%")
}
