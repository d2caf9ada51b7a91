//go:build kafka && unix

package chaos

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"
)

// kind is one way to break something, for a time between shortest and longest.
type kind struct {
	name              string
	shortest, longest time.Duration
}

// The kinds of fault.
const (
	kill, terminate, freeze = "kill", "terminate", "freeze"
	killBroker, crash       = "kill broker", "crash"
	cut, delay, swallow     = "cut", "delay", "swallow replies on"
	outage, slowness        = "outage of", "slowness of"
	hangUp                  = "hang-ups by"
)

// Heavy faults stop the flow until a lease or a session runs out. They come in
// waves, in which they overlap, so that the load also has time to run. Light ones
// come at any time. The long freeze and the long cut outlast every lease.
var (
	heavy = []kind{
		{kill, 0, 3 * time.Second}, {killBroker, 0, 2 * time.Second}, {freeze, 7 * time.Second, 13 * time.Second}, {crash, 0, 2 * time.Second},
		{kill, 0, 3 * time.Second}, {outage, 2 * time.Second, 8 * time.Second}, {swallow, time.Second, 11 * time.Second},
		{cut, 5 * time.Second, 11 * time.Second}, {kill, 0, time.Second},
	}
	light = []kind{
		{cut, 0, 500 * time.Millisecond}, {delay, time.Second, 4 * time.Second}, {freeze, 100 * time.Millisecond, 2 * time.Second},
		{terminate, 0, time.Second}, {swallow, 100 * time.Millisecond, time.Second}, {slowness, time.Second, 3 * time.Second},
		{hangUp, 100 * time.Millisecond, time.Second},
	}
)

// longOutage uses up the retries of the calls that it meets, so they open cases, which must close by themselves.
var longOutage = kind{outage, 40 * time.Second, 50 * time.Second}

// fault begins a delay after so many orders have been accepted.
type fault struct {
	kind          kind
	target        *target
	after         int64
	delay, length time.Duration
}

// plan spreads count faults over the orders: a third of them heavy, in waves of every heavy kind,
// and one in a hundred a long outage.
func (s *system) plan(random *rand.Rand, count int, orders int64) []fault {
	const waveLength = 2 * time.Second
	between := func(least, most time.Duration) time.Duration {
		return (least + time.Duration(random.Int64N(int64(most-least)))).Round(time.Millisecond)
	}
	var faults []fault
	add := func(k kind, after int64, spared []fault) {
		candidates := slices.DeleteFunc(slices.Clone(s.targets), func(candidate *target) bool {
			return candidate.inject[k.name] == nil || slices.ContainsFunc(spared, func(f fault) bool { return f.target == candidate })
		})
		faults = append(faults, fault{
			kind: k, target: candidates[random.IntN(len(candidates))], after: after,
			delay: between(0, waveLength), length: between(k.shortest, k.longest),
		})
	}
	waves := max(1, count/3/len(heavy))
	for wave := range int64(waves) {
		first := len(faults)
		for _, k := range heavy {
			add(k, (2*wave+1)*orders/int64(2*waves+1), faults[first:])
		}
	}
	for range count / 100 {
		add(longOutage, random.Int64N(orders), nil)
	}
	for i := 0; len(faults) < count; i++ {
		add(light[i%len(light)], random.Int64N(orders), nil)
	}
	slices.SortStableFunc(faults, func(a, b fault) int { return cmp.Compare(a.after, b.after) })
	return faults
}
