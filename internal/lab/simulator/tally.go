package simulator

// A Promise is one that [Check] holds a history against.
type Promise int

// The values of Promise.
const (
	KeepsEndpoint Promise = iota
	RestoresEndpoint
	NoWorseThanStock
	RemovesAsStock
	RemovesInHold
	HoldEnds
	LeavesNothing

	// Promises is their number.
	Promises
)

func (p Promise) String() string {
	return [...]string{
		KeepsEndpoint:    "a pod that answers probes keeps its endpoint",
		RestoresEndpoint: "a pod that answers again gets its endpoint back within G",
		NoWorseThanStock: "no pod that serves loses an endpoint that it keeps under stock",
		RemovesAsStock:   "with evidence, a gone pod's endpoint goes at most M later than under stock",
		RemovesInHold:    "with evidence, the endpoint of a pod that went during a hold goes within G",
		HoldEnds:         "while a workload node renews, a hold without evidence ends within 3 P + 2 G",
		LeavesNothing:    "after a full heal nothing of a hold is left, and every pod is back",
	}[p]
}

// An Exemption excuses what would otherwise break a [Promise]. Each is explained
// where it is granted.
type Exemption int

// The values of Exemption.
const (
	HandedBack Exemption = iota
	Evicted
	MonitorPhase
	RenewalPhase
	NewGrace
	NewOutage

	// Exemptions is their number.
	Exemptions
)

func (e Exemption) String() string {
	return [...]string{
		HandedBack:   "one of a few cut-off nodes was handed back after P",
		Evicted:      "a pod was evicted from a node that had been marked for P",
		NewOutage:    "a hold began after the node fell silent, when others did too",
		MonitorPhase: "the grace had run out, and stock's next pass came too late to see it",
		RenewalPhase: "the grace had run out, and under stock the last renewal fell later",
		NewGrace:     "a restart or a renewal gave a new grace to a node that stock had marked",
	}[e]
}

// Tally counts how often each promise was at stake, and each exemption was needed.
type Tally struct {
	Exercised [Promises]int
	Exempted  [Exemptions]int
}

// Add adds other's counts.
func (t *Tally) Add(other Tally) {
	for i, n := range other.Exercised {
		t.Exercised[i] += n
	}
	for i, n := range other.Exempted {
		t.Exempted[i] += n
	}
}
