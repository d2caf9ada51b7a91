package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// mostUnderWay stays below the 3,000 requests in flight at which Backstep answers 429.
const mostUnderWay = 2800

// tuning is how a setup is driven.
type tuning struct {
	concurrency int
	connections int // in each of a peer's pools
}

// trial is a short measurement, which does not count.
type trial struct {
	tuning
	rate float64
}

func (t trial) String() string { return fmt.Sprintf("%d: %.0f/s", t.concurrency, t.rate) }

func fastestFirst(trials []trial) []trial {
	return slices.SortedStableFunc(slices.Values(trials), func(a, b trial) int { return cmp.Compare(b.rate, a.rate) })
}

// ladder is the numbers of orders under way that are tried, to find the best.
func (s setup) ladder() []int {
	switch {
	case s.shape == paced || s.shape == idle:
		return []int{256}
	case s.shape == apart:
		return []int{1024} // More callers only wait longer.
	case s.shape == crowded:
		return []int{mostUnderWay}
	case s.isOutbox():
		return []int{64, 256, 1024}
	case s.shape == delayed:
		return []int{2048, mostUnderWay}
	case s.engine == backstep:
		return []int{512, 1024, 2048, mostUnderWay}
	default:
		return []int{8, 16, 32, 64, 128, 256, 512, 1024, 2048}
	}
}

// tune finds, once, how a setup does best. A peer always searches, since what
// suits Backstep would swamp it and flatter the ratio.
func (b *bench) tune(ctx context.Context, s setup) (tuning, error) {
	if s.shape == filled {
		s.shape = saturated
	}
	if best, known := b.best[s]; known {
		return best, nil
	}
	ladder := s.ladder()
	if len(ladder) == 1 {
		return tuning{ladder[0], b.Connections}, nil
	} else if s.engine == backstep && b.Concurrency > 0 {
		return tuning{concurrency: b.Concurrency}, nil
	}
	trials, err := b.try(ctx, s, b.Connections, ladder, b.Duration/4)
	if err != nil {
		return tuning{}, err
	}
	if trials = fastestFirst(trials); s.engine != backstep && !s.isOutbox() {
		// Short trials are noisy, so the best two run again for longer, and with larger pools too.
		finalists := []int{trials[0].concurrency, trials[min(1, len(trials)-1)].concurrency}
		slices.Sort(finalists)
		usual, usualErr := b.try(ctx, s, b.Connections, finalists, b.Duration/2)
		larger, largerErr := b.try(ctx, s, 2*b.Connections, finalists, b.Duration/2)
		if err := errors.Join(usualErr, largerErr); err != nil {
			return tuning{}, err
		}
		trials = fastestFirst(append(usual, larger...))
		progress(s, "does best with pools of %d", trials[0].connections)
	}
	b.best[s] = trials[0].tuning
	progress(s, "does best with %d under way", trials[0].concurrency)
	return b.best[s], nil
}

// try climbs a ladder on a new system, until it is past the peak or a rung swamps it.
func (b *bench) try(ctx context.Context, s setup, connections int, ladder []int, window time.Duration) (trials []trial, err error) {
	running, err := b.start(ctx, s, connections)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, running.stop()) }()
	for i, concurrency := range ladder {
		warmUp := b.WarmUp / 2
		if i == 0 || s.shape == delayed {
			warmUp = b.WarmUp
		}
		before, start := running.rested.Load(), time.Now()
		taken, err := running.measure(ctx, concurrency, warmUp, window)
		if err != nil && (i == 0 || ctx.Err() != nil) {
			return nil, err
		} else if err != nil {
			progress(s, "cannot take %d under way: %v", concurrency, err)
			break
		}
		swamped := false
		if s.engine != backstep {
			// A swamped peer finishes its orders in waves, and a short window may catch a whole one.
			taken.rate = min(taken.rate, float64(running.rested.Load()-before)/time.Since(start).Seconds())
			swamped = taken.latency.P50 > window
		}
		if trials = append(trials, trial{tuning{concurrency, connections}, taken.rate}); swamped || pastPeak(trials) {
			break
		}
	}
	progress(s, "tried %v", trials)
	return trials, nil
}

// pastPeak reports whether the last three rungs all fall short of an earlier one.
func pastPeak(trials []trial) bool {
	return slices.Index(trials, fastestFirst(trials)[0]) < len(trials)-3
}
