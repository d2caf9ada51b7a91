package saga

import (
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/backstep/backstep/pkg/idempotency"
)

// A load nearly always finds the same: each event and key is new, and each
// subject is as this replica last wrote it, or else does not exist. So a
// transaction may guess that, and save the round trip. Its writes check every
// part of the guess. If one is wrong, PostgreSQL rolls it all back, and the
// batch runs again with a load.

// errCannotGuess ends a guess before anything is sent.
var errCannotGuess = errors.New("the batch needs a load")

// trustedStreak is how many batches in a row must have shown that a guess would
// do for a type of input. It keeps wrong guesses rare during a replay, after a
// restart, and where replicas take turns at one subject.
const trustedStreak = 16

// hunches decide when to guess. Only the goroutine that applies jobs uses them.
type hunches struct {
	// streaks counts those batches, by type of input.
	streaks map[string]int
	// queried says that the last batch needed the database for the service's Share, as the next is likely to.
	queried bool
}

func (r *Runtime[S]) mayGuess(jobs []*job[S]) bool {
	return !r.hunches.queried && !slices.ContainsFunc(jobs, func(j *job[S]) bool {
		return j.Data == nil || r.hunches.streaks[j.Data.EventType()] < trustedStreak
	})
}

// distrust follows a guess that PostgreSQL refused. The cause may be one that a load does not see.
func (r *Runtime[S]) distrust(jobs []*job[S]) {
	for _, j := range jobs {
		delete(r.hunches.streaks, j.Data.EventType())
	}
}

// isWrongGuess reports a failure that certainly stored nothing, and that a load may cure or explain.
func isWrongGuess(err error) bool {
	_, split := errors.AsType[splitError](err)
	return split || errors.Is(err, errCannotGuess) || isConflict(err) || isInputFault(err)
}

// guess stands in for load. It queues claims that fail unless all are new.
func (tx *transaction[S]) guess(batch *pgx.Batch) error {
	eventIDs, keys := tx.gather()
	idempotency.QueueClaimNew(batch, tx.name, eventIDs)
	for _, id := range eventIDs {
		tx.freshEvents[id] = true
	}
	tx.usages = idempotency.QueueUseNew(batch, keys)
	for _, i := range tx.order {
		if known, found := tx.memory.recall(i.subject); found {
			i.row = known.row
			if err := i.decode(i.subject, known.state); err != nil {
				return err
			}
		}
	}
	return nil
}

// learn follows a load, and counts for each type of input whether a guess would have done.
func (tx *transaction[S]) learn() {
	right := map[string]bool{}
	for _, j := range tx.jobs {
		if j.Data == nil {
			continue
		}
		i, kind := j.after, j.Data.EventType()
		known, _ := tx.memory.recall(i.subject)
		soFar, seen := right[kind]
		right[kind] = (soFar || !seen) && known.writer == i.writer && i.checkable() && !j.duplicate
	}
	for kind, wasRight := range right {
		if tx.hunches.streaks[kind]++; !wasRight {
			delete(tx.hunches.streaks, kind)
		}
	}
}
