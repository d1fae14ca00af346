package advice

// hpaUnderuse is the share of its request, or less, that a container must need before that is
// lowered under an HPA. An HPA with few replicas leaves pods well below its utilization, too.
const hpaUnderuse = 0.7

// Present is the request that a container's pods have for one resource, and the reasons
// to leave it as it is. With the zero value the model decides.
type Present struct {
	// Request is the largest of any pod, or zero.
	Request int64
	// Unsure says that the history is too short to go by.
	Unsure bool
	// HPA is nil unless one scales the workload on its utilization of this resource.
	HPA *HPA
}

// An HPA is what matters of a HorizontalPodAutoscaler for one resource.
type HPA struct {
	// Utilization is the percentage of the request at which it keeps the usage. It is above zero.
	Utilization int32
	// AtMin and AtMax say that it cannot remove or add a replica.
	AtMin, AtMax bool
}

func (p Present) mayStand() bool { return p.Request > 0 && (p.Unsure || p.HPA != nil) }

// stands returns the amount to publish in place of the model's target, or zero for none.
// needed is what OOM kills call for.
//
// An HPA keeps the usage at a share of whatever the request is. To size for that usage would
// lower the request, which adds replicas, which lowers the usage, and so on. So the request
// moves only where the HPA cannot.
func (p Present) stands(target, peak, needed int64) int64 {
	switch {
	case !p.mayStand():
		return 0
	case p.HPA == nil && peak > p.Request && target > p.Request:
		return 0
	case p.HPA != nil && p.HPA.AtMax && target > p.Request:
		return target
	case p.HPA != nil && p.HPA.AtMin && !p.Unsure && target > 0:
		if enough := max(target*100/int64(p.HPA.Utilization), target); float64(enough) < hpaUnderuse*float64(p.Request) {
			return enough
		}
	}
	return max(p.Request, needed)
}
