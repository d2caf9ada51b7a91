package service

import (
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAnAdjustmentRunsAtOnceAndAfterCollections(t *testing.T) {
	var calls atomic.Int64
	AtEachCollection(func() bool { return calls.Add(1) < 3 })
	require.Positive(t, calls.Load())
	require.Eventually(t, func() bool { runtime.GC(); return calls.Load() == 3 }, time.Minute, time.Millisecond)
}
