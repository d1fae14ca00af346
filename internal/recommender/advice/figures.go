package advice

import (
	"cmp"

	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

// A published figure stays while the model's is within this part of it, on the safe
// side. Otherwise every status would be written again with every sample.
const (
	targetSlack = 50 // 2%
	boundSlack  = 10 // 10%
)

// Figures are the recommendation for one resource. All are zero if there is none.
type Figures struct{ Lower, Target, Upper, Uncapped int64 }

// A Container is the recommendation for one container.
type Container struct {
	Name        string
	CPU, Memory Figures
}

// Empty reports whether nothing is recommended.
func (c Container) Empty() bool { return c.CPU.Target == 0 && c.Memory.Target == 0 }

// A Case is all that decides the recommendation for a container.
type Case struct {
	Model  *sizing.Model
	Policy Policy
	// InPlace says that a change of CPU costs no restart.
	InPlace bool
	// Sidecar says that the stock updater and admission controller will not apply the result.
	Sidecar bool
	// Floor is the container's share of the pod's.
	Floor sizing.Resources
	// Published is what the container has now. It is kept where the model knows nothing.
	Published Container
	// Held keeps every figure from falling, other than to a cap.
	Held bool
	// CPU and Memory say whether the request that the pods have should stand.
	CPU, Memory Present
}

// Decide returns what to publish. Given that as Published, it returns the same again.
func (c Case) Decide() Container {
	recommend := c.Model.Recommend
	if c.InPlace && c.CPU.HPA == nil {
		recommend = c.Model.RecommendInPlace
	}
	r, known := recommend()
	r = r.AtLeast(c.Floor)
	var cpu, memory Figures
	if known.CPU {
		cpu = c.Policy.CPU.round(r.Lower.CPU, r.Target.CPU, r.Upper.CPU)
	}
	if known.Memory {
		memory = c.Policy.Memory.round(r.Lower.Memory, r.Target.Memory, r.Upper.Memory)
	}
	var standing sizing.Resources
	if c.CPU.mayStand() || c.Memory.mayStand() {
		peak := c.Model.Peak()
		standing = sizing.Resources{CPU: c.CPU.stands(cpu.Target, peak.CPU, 0), Memory: c.Memory.stands(memory.Target, peak.Memory, c.Model.Needed())}
	}
	return Container{
		Name:   c.Published.Name,
		CPU:    c.Policy.CPU.decide(cpu, c.Published.CPU, standing.CPU, c.Held),
		Memory: c.Policy.Memory.decide(memory, c.Published.Memory, standing.Memory, c.Held),
	}
}

func (r Rule) round(lower, target, upper int64) Figures {
	step := max(r.Step, 1)
	up := func(amount int64) int64 { return min((min(max(amount, 1), MaxAmount)+step-1)/step*step, MaxAmount) }
	return Figures{Lower: up(lower), Target: up(target), Upper: up(upper), Uncapped: up(target)}
}

// decide puts standing, unless it is zero, in the place of the model's target.
func (r Rule) decide(f, published Figures, standing int64, held bool) Figures {
	switch {
	case !r.Controlled, f.Target == 0 && published.Target == 0:
		return Figures{}
	case f.Target == 0:
		f = published
		f.Uncapped = cmp.Or(f.Uncapped, f.Target)
	default:
		f = f.steady(published, max(r.Step, 1))
	}
	f.Target = cmp.Or(standing, f.Target)
	if held {
		f = Figures{max(f.Lower, published.Lower), max(f.Target, published.Target), max(f.Upper, published.Upper), max(f.Uncapped, published.Uncapped)}
	}
	f.Lower, f.Upper = min(f.Lower, f.Target), max(f.Upper, f.Target)
	f.Lower, f.Target, f.Upper = r.limit(f.Lower), r.limit(f.Target), r.limit(f.Upper)
	return f
}

func (f Figures) steady(published Figures, step int64) Figures {
	keep := func(fresh, old, least, most int64) int64 {
		if least <= old && old <= most && old%step == 0 {
			return old
		}
		return fresh
	}
	target := keep(f.Target, published.Uncapped, f.Target, f.Target+f.Target/targetSlack)
	// Pods that have the old target must fall below the lower bound, as after a small OOM raise.
	lower := f.Lower
	if lower <= published.Uncapped {
		lower = keep(lower, published.Lower, lower-lower/boundSlack, lower)
	}
	return Figures{
		Lower:    lower,
		Target:   target,
		Upper:    keep(f.Upper, published.Upper, f.Upper, f.Upper+f.Upper/boundSlack),
		Uncapped: target,
	}
}

// limit lets Max win over Min, as the stock updater and admission controller do.
func (r Rule) limit(amount int64) int64 {
	return min(max(amount, r.Min), cmp.Or(r.Max, MaxAmount))
}
