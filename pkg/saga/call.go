package saga

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/backstep/backstep/pkg/events"
)

// callLease is how long a call belongs to the replica that started it, unless that renews it.
const callLease = 10 * time.Second

var errLeaseEnded = errors.New("the process that made the call stopped before it stored the answer")

// calls bounds the calls under way. A call that finds no free slot stays in
// saga_due, so the backlog is in the database and not in memory.
type calls struct {
	limit int64
	// taken counts the slots in use, and unanswered the calls whose answers are not yet stored.
	taken, unanswered atomic.Int64
	// backlog says that calls are waiting for slots, so that new ones go behind them.
	backlog  atomic.Bool
	draining atomic.Bool
	running  sync.WaitGroup
	// ctx is the lifetime of the calls. Only the goroutine that applies jobs uses it.
	ctx context.Context
}

func (c *calls) open(ctx context.Context) (stop func()) {
	c.ctx, stop = context.WithCancel(ctx)
	return stop
}

func (c *calls) free() int64 { return c.limit - c.taken.Load() }

// take is called only by the goroutine that applies jobs.
func (c *calls) take(first bool) bool {
	if c.draining.Load() || c.free() <= 0 || !first && c.backlog.Load() {
		c.backlog.Store(true)
		return false
	}
	c.taken.Add(1)
	return true
}

func (c *calls) release(slots int) { c.taken.Add(-int64(slots)) }

// drain starts no more calls, and waits up to limit for the answers to the others to be stored.
func (c *calls) drain(limit time.Duration) {
	c.draining.Store(true)
	for end := time.Now().Add(limit); c.taken.Load()+c.unanswered.Load() > 0 && time.Now().Before(end); {
		time.Sleep(5 * time.Millisecond)
	}
}

// scheduleCall brings the record of the subject's call in line with a step's outcome.
func (tx *transaction[S]) scheduleCall(i *instance[S], outcome Outcome) {
	if i.Calling == "" || len(outcome.Path) > 0 {
		i.Attempts, i.LastError = 0, ""
	}
	switch {
	case i.Calling == "":
		i.CallAt, i.Running = 0, false
	case outcome.Paused:
		i.Call, i.CallAt, i.Running = i.Call+1, tx.now.Add(tx.config.Retries.pause(i.Attempts)).UnixMilli(), false
	case outcome.Called:
		i.Call, i.CallAt, i.Running = i.Call+1, tx.now.UnixMilli(), false
	}
}

// claimCall leases the subject's call to this replica, if it is time and there is a slot.
func (tx *transaction[S]) claimCall(i *instance[S]) {
	if i.Calling == "" || i.Running || i.CallAt > tx.now.UnixMilli() || !tx.calls.take(i.first) {
		return
	}
	i.Running, i.CallAt, i.changed = true, tx.now.Add(callLease).UnixMilli(), true
	tx.starting = append(tx.starting, i)
}

func (tx *transaction[S]) renewLease(j *job[S]) {
	if i := j.after; i.Running && i.Call == j.answers {
		i.CallAt, i.changed = tx.now.Add(callLease).UnixMilli(), true
	}
}

// startCall makes a leased call, and keeps its slot until the answer is queued.
func (r *Runtime[S]) startCall(i *instance[S]) {
	ctx := r.calls.ctx
	r.calls.unanswered.Add(1)
	r.calls.running.Go(func() {
		growStack()
		defer r.calls.release(1)
		stopRenewing := r.keepLease(ctx, i)
		answer := &job[S]{Command: Command{Subject: i.subject, Data: r.performTraced(ctx, i)}, answers: i.Call}
		stopRenewing()
		answer.settled = func() {
			if errors.Is(answer.err, ErrUnavailable) {
				r.calls.running.Go(func() { r.storeAgain(ctx, answer) })
			} else {
				r.calls.unanswered.Add(-1)
			}
		}
		_ = r.enqueue(ctx, answer) // If the answer is never stored, the lease ends and the table gets CallFailed.
	})
}

// storeAgain keeps an answer through an outage of the database.
func (r *Runtime[S]) storeAgain(ctx context.Context, answer *job[S]) {
	defer r.calls.unanswered.Add(-1)
	_ = persist(ctx, slog.New(slog.DiscardHandler), "", func() error { // The queue logs the outage, once for each batch.
		if err := r.run(ctx, &job[S]{Command: answer.Command, answers: answer.answers}); errors.Is(err, ErrUnavailable) {
			return err
		}
		return nil
	})
}

func (r *Runtime[S]) perform(ctx context.Context, i *instance[S]) (answer events.Data) {
	defer func() {
		if cause := recover(); cause != nil {
			answer = CallFailed{Err: fmt.Errorf("the call %q panicked: %v", i.Calling, cause)}
		}
	}()
	if r.service.Perform == nil {
		return CallFailed{Err: fmt.Errorf("the service has no Perform for the call %q", i.Calling)}
	}
	answer, err := r.service.Perform(ctx, i.subject, i.State)
	if err == nil && answer == nil {
		err = fmt.Errorf("the call %q returned no answer", i.Calling)
	}
	if err != nil {
		return CallFailed{Err: err}
	}
	return answer
}

// keepLease renews the lease of a slow call until it is stopped.
func (r *Runtime[S]) keepLease(ctx context.Context, i *instance[S]) (stop func()) {
	answered := make(chan struct{})
	first := time.AfterFunc(callLease/2, func() {
		for {
			_ = r.run(ctx, &job[S]{Command: Command{Subject: i.subject}, answers: i.Call}) // A lost lease is an unknown outcome.
			select {
			case <-answered:
				return
			case <-time.After(callLease / 3):
			}
		}
	})
	return func() { first.Stop(); close(answered) }
}
