package sizing

import (
	"math"
	"slices"
)

const (
	ticksAnHour = 12
	ticksADay   = day * ticksAnHour
	// judgedTicks is the length of the moving averages by which candidates are compared.
	judgedTicks = 4 * ticksADay

	// The cost of a candidate is as that of a steady request, but an overrun is easier to avoid
	// and so costs more. A resize in every tick would cost resizeCost, and sizeCost is for the
	// logarithm of the mean request.
	followerOverrunCost = 11
	resizeCost          = 0.25
	sizeCost            = 0.05
	// switchSaving is what another candidate must save to be followed.
	switchSaving = 0.01

	// followerSpare, in millicores, is for small containers, whose margin is below what is measured.
	followerSpare = 3
	// leastRise makes every raise one that the updater acts on.
	leastRise = 1.11
)

var (
	margins      = [...]float64{1.065, 1.14, 1.27, 1.5, 2.1}
	followerBand = band{headroom: 1.03, slack: 1.12}
)

// forecastCount is the length of what [follower.forecasts] returns.
const forecastCount = 10

// A follower sizes CPU for a pod that is resized in place. No one forecast suits a smooth
// service, a noisy one and a cron job. So it runs each forecast with each margin as if that
// had set the requests, and follows the one that has cost least.
type follower struct {
	open      tickPeak
	lastHour  [ticksAnHour - 1]level // the peaks of the closed ticks, newest first
	yesterday [ticksADay]level       // the last peak at each time of day
	ticks     int                    // how many have closed, up to judgedTicks

	candidates [forecastCount * len(margins)]candidate
	chosen     int
}

// A tickPeak is the highest sample of five minutes.
type tickPeak struct {
	level   level
	sampled bool
}

func (t *tickPeak) add(l level) { t.level, t.sampled = max(t.level, l), true }

// A candidate is one forecast with one margin.
type candidate struct {
	request int32
	// Moving averages of the request, of the part that was used, and of the cost of overruns and resizes.
	requested, used, penalty float32
}

// forecasts returns guesses at the peak of the tick after the open one.
func (f *follower) forecasts(now clock) (all [forecastCount]int64) {
	var peaks [ticksAnHour]int64
	var sum int64
	for i := range peaks {
		if peaks[i] = cpuPrecision.amount(f.open.level); i > 0 {
			peaks[i] = cpuPrecision.amount(f.lastHour[i-1])
		}
		sum += peaks[i]
	}
	// A spike is over before any resize, so some forecasts wait for a second tick.
	latest, lasting := peaks[0], min(peaks[0], peaks[1])
	slices.Sort(peaks[:])
	plain := [forecastCount / 2]int64{
		latest,
		peaks[ticksAnHour-1],
		max(latest, sum/ticksAnHour),
		max(lasting, peaks[ticksAnHour-2]),
		max(lasting, peaks[ticksAnHour/2]),
	}

	// Each has a twin that also expects what the next tick had yesterday.
	yesterday := f.yesterday[(now.tickOfDay()+1)%ticksADay]
	for i, forecast := range plain {
		all[2*i], all[2*i+1] = forecast, max(forecast, cpuPrecision.amount(yesterday))
	}
	return all
}

// next returns the request of a candidate after the open tick.
func (f *follower) next(i int, forecasts *[forecastCount]int64) int64 {
	forecast, request := forecasts[i/len(margins)], int64(f.candidates[i].request)
	if times(forecast, margins[0]) <= Floor.CPU {
		return Floor.CPU
	}
	next := followerBand.settle(request, times(forecast, margins[i%len(margins)])+followerSpare)
	if next > request {
		return max(next, times(request, leastRise))
	}
	return next
}

func (f *follower) closeTick(now clock) {
	if !f.open.sampled {
		return
	}
	f.ticks = min(f.ticks+1, judgedTicks)
	forecasts, usage := f.forecasts(now), cpuPrecision.amount(f.open.level)
	best, least := 0, math.Inf(1)
	for i := range f.candidates {
		c := &f.candidates[i]
		c.advance(usage, f.next(i, &forecasts), 1/float32(f.ticks))
		if cost := c.cost(); cost < least {
			best, least = i, cost
		}
	}
	if f.candidates[f.chosen].cost()-least > switchSaving {
		f.chosen = best
	}

	copy(f.lastHour[1:], f.lastHour[:])
	f.lastHour[0], f.yesterday[now.tickOfDay()] = f.open.level, f.open.level
	f.open = tickPeak{}
}

// advance scores the request against a tick's usage, and replaces it.
func (c *candidate) advance(usage, next int64, weight float32) {
	request := max(int64(c.request), Floor.CPU)
	var penalty float32
	if usage > request {
		penalty += followerOverrunCost
	}
	if next != request {
		penalty += resizeCost
	}
	c.requested += weight * (float32(request) - c.requested)
	c.used += weight * (float32(min(usage, request)) - c.used)
	c.penalty += weight * (penalty - c.penalty)
	c.request = int32(next)
}

func (c *candidate) cost() float64 {
	requested := float64(c.requested)
	return 1 - float64(c.used)/requested + float64(c.penalty) + sizeCost*math.Log(requested) + coreCost*requested/1000
}

// target rises with the open tick at once. It falls only in the tick's last minute, when
// the peak is known.
func (f *follower) target(now clock) int64 {
	request := int64(f.candidates[f.chosen].request)
	if !f.open.sampled {
		return request
	}
	forecasts := f.forecasts(now)
	if next := f.next(f.chosen, &forecasts); next > request || now.tickIsEnding() {
		return next
	}
	return request
}
