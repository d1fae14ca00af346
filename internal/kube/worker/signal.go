package worker

// A Signal wakes one loop, which receives from it. Any number of sends while the loop is
// busy wake it once more.
type Signal chan struct{}

// NewSignal returns one that has not been sent.
func NewSignal() Signal { return make(Signal, 1) }

// Send never blocks.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}
