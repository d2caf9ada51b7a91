package inventory

import (
	"embed"

	"github.com/backstep/backstep/pkg/saga"
)

//go:embed migrations
var migrations embed.FS

// The labels of holds that count on the shelf, or have left it. An order that is
// ready keeps the label allocated, which saves a write to the index.
var (
	labelHeld      = string(Held)
	labelAllocated = string(Allocated)
	labelShipped   = string(Shipped)
)

func label(state *saga.State[Hold]) string {
	switch held, allocated := Holding(state.Phase); {
	case held > 0:
		return labelHeld
	case allocated > 0:
		return labelAllocated
	case state.Phase == Shipped:
		return labelShipped
	default:
		return ""
	}
}
