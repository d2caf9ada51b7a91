package service

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// Beside about 36 MiB of code, these keep a process under 128 MiB and 256 MiB.
const (
	usualMemory = 90 << 20
	mostMemory  = 200 << 20
)

// PaceCollector sets up the collector for a process that runs one service, unless GOGC or GOMEMLIMIT does.
//
// A service keeps so little that by default the collector would run dozens of times a
// second, so garbage may build up to usualMemory. A fixed limit would have it run without
// rest once thousands of callers wait, so the limit stays half above what is in use.
func PaceCollector() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetGCPercent(1000)
		AtEachCollection(followUse)
	}
}

// AtEachCollection calls adjust now, and after each garbage collection until it returns false.
func AtEachCollection(adjust func() (again bool)) {
	if adjust() {
		runtime.AddCleanup(new(*int), AtEachCollection, adjust)
	}
}

// followUse sets the limit from what is in use.
func followUse() (again bool) {
	used := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"},
		{Name: "/memory/classes/metadata/other:bytes"}, {Name: "/memory/classes/other:bytes"},
	}
	metrics.Read(used)
	var total uint64
	for _, part := range used {
		total += part.Value.Uint64()
	}
	debug.SetMemoryLimit(int64(min(max(total+total/2, usualMemory), mostMemory)))
	return true
}
