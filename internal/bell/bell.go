// Package bell wakes a loop that waits for work.
package bell

// Bell has a value to receive if it was rung since the last one, however often.
type Bell chan struct{}

// New returns a bell that has not been rung.
func New() Bell { return make(Bell, 1) }

// Ring never blocks.
func (b Bell) Ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}
