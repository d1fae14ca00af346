package recommender

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/holdfast-k8s/holdfast/internal/recommender/advice"
	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

// The metrics of --observe-only. The source is holdfast, or the VPA's status.
var (
	cpuDesc      = describe("cpu_cores", "Recommended CPU.", "namespace", "vpa", "container", "source", "figure")
	memoryDesc   = describe("memory_bytes", "Recommended memory.", "namespace", "vpa", "container", "source", "figure")
	comparedDesc = describe("compared_samples_total", "Samples for which both sources had a target.", "namespace", "vpa", "container", "resource")
	overrunsDesc = describe("overruns_total", "Compared samples that were above the source's target.", "namespace", "vpa", "container", "resource", "source")
)

// A comparison compares holdfast's targets and those in the status with the usage that followed.
type comparison struct{ cpu, memory overruns }

type overruns struct{ samples, holdfast, status uint64 }

func (c *comparison) add(s sizing.Sample, holdfast, status advice.Container) {
	c.cpu.add(s.CPU, holdfast.CPU.Target, status.CPU.Target)
	c.memory.add(s.Memory, holdfast.Memory.Target, status.Memory.Target)
}

func (o *overruns) add(used, holdfast, status int64) {
	if used == sizing.Missing || holdfast == 0 || status == 0 {
		return
	}
	o.samples++
	if used > holdfast {
		o.holdfast++
	}
	if used > status {
		o.status++
	}
}

// compare exports holdfast's figures beside those in the VPA's status.
func (s *vpaState) compare(out chan<- prometheus.Metric) {
	for name, c := range s.containers {
		if c.absent() {
			continue
		}
		export := func(desc *prometheus.Desc, kind prometheus.ValueType, value float64, labels ...string) {
			out <- prometheus.MustNewConstMetric(desc, kind, value, append([]string{s.vpa.Namespace, s.vpa.Name, name}, labels...)...)
		}
		figures := func(desc *prometheus.Desc, source string, f advice.Figures, perUnit float64) {
			for figure, amount := range map[string]int64{"lower_bound": f.Lower, "target": f.Target, "upper_bound": f.Upper} {
				if amount > 0 {
					export(desc, prometheus.GaugeValue, float64(amount)/perUnit, source, figure)
				}
			}
		}
		for source, r := range map[string]advice.Container{"holdfast": s.status.Container(name), "status": s.vpa.Status.Container(name)} {
			figures(cpuDesc, source, r.CPU, 1000)
			figures(memoryDesc, source, r.Memory, 1)
		}
		for resource, o := range map[string]overruns{"cpu": c.comparison.cpu, "memory": c.comparison.memory} {
			export(comparedDesc, prometheus.CounterValue, float64(o.samples), resource)
			export(overrunsDesc, prometheus.CounterValue, float64(o.holdfast), resource, "holdfast")
			export(overrunsDesc, prometheus.CounterValue, float64(o.status), resource, "status")
		}
	}
}
