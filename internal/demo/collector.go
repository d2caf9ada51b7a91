package demo

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/backstep/backstep/internal/service"
)

const (
	collectEvery = 4 * time.Second
	mostGarbage  = 300 << 20
)

// paceCollector lets garbage build up for about collectEvery, until ctx ends, unless GOGC is set.
//
// Under load the default pace would take a third of the time. A fixed allowance would have a quiet
// demo spread over new pages, and fault on each. A limit, such as a service's own process has, does
// not suit the sandbox and the broker, which grow with their data.
func paceCollector(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	var allocated uint64
	var last time.Time
	service.AtEachCollection(func() (again bool) {
		if ctx.Err() != nil {
			debug.SetGCPercent(100)
			return false
		}
		now := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
		metrics.Read(now)
		rate := float64(now[0].Value.Uint64()-allocated) / time.Since(last).Seconds()
		allocated, last = now[0].Value.Uint64(), time.Now()
		debug.SetGCPercent(gcPercent(rate, now[1].Value.Uint64()+now[2].Value.Uint64()))
		return true
	})
}

// gcPercent is the GOGC for a process that allocates rate bytes a second, and keeps inUse.
func gcPercent(rate float64, inUse uint64) int {
	const leastHeap = 4 << 20 // The collector treats a smaller one as this.
	garbage := min(rate*collectEvery.Seconds(), mostGarbage)
	return max(100, int(100*garbage/float64(max(inUse, leastHeap))))
}
