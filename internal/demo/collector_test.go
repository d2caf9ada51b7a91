package demo

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestGarbageFollowsTheLoadUpToABound(t *testing.T) {
	const mib = 1 << 20
	assert.Equal(t, 100, gcPercent(0, 0), "idle")
	assert.Equal(t, 600, gcPercent(15*mib, 10*mib), "quiet")
	assert.Equal(t, 500, gcPercent(400*mib, 60*mib), "busy")
	assert.Equal(t, 100, gcPercent(400*mib, 900*mib), "large")
}
