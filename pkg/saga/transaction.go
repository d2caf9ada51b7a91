package saga

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"go.opentelemetry.io/otel/trace"

	"github.com/backstep/backstep/pkg/idempotency"
)

// transaction applies a batch of jobs in two round trips: one to claim and
// load, and one to write and commit. A service's Share may add a third, and a
// guess saves the first.
type transaction[S any] struct {
	*Runtime[S]
	now      time.Time
	jobs     []*job[S]
	guessing bool

	instances map[string]*instance[S]
	// order has the instances in the order of their first jobs.
	order []*instance[S]
	// freshEvents are the ids that the inbox had not seen, and usages are for the jobs with keys.
	freshEvents map[string]bool
	usages      []idempotency.Usage

	writes
	// starting are the instances whose calls start after the commit. Each has taken a slot.
	starting []*instance[S]
	spans    []trace.Span
}

// transact commits jobs together, or returns why it did not. After a lost
// connection it may have committed; the inbox and the keys make a retry safe.
func (r *Runtime[S]) transact(ctx context.Context, jobs []*job[S]) error {
	if r.mayGuess(jobs) {
		err := r.attempt(ctx, &transaction[S]{Runtime: r, jobs: jobs, guessing: true})
		if !isWrongGuess(err) {
			return err
		}
		if !errors.Is(err, errCannotGuess) {
			r.distrust(jobs)
		}
	}
	return r.attempt(ctx, &transaction[S]{Runtime: r, jobs: jobs})
}

func (r *Runtime[S]) attempt(ctx context.Context, tx *transaction[S]) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), batchTimeout)
	defer cancel()
	pooled, err := r.session.Acquire(ctx)
	if err != nil {
		return err
	}
	defer pooled.Release()

	r.memory.use(pooled.Conn())
	tx.instances = make(map[string]*instance[S], len(tx.jobs))
	defer tx.journal.entries.release()
	defer tx.inserted.states.release()
	defer tx.updated.states.release()
	if err := tx.commit(ctx, pooled.Conn()); err != nil {
		r.calls.release(len(tx.starting))
		if pooled.Conn().PgConn().TxStatus() != 'I' {
			_, _ = pooled.Exec(ctx, "ROLLBACK") // If this fails too, the pool drops the connection.
		}
		return err
	}
	tx.afterCommit()
	return nil
}

func (tx *transaction[S]) commit(ctx context.Context, conn *pgx.Conn) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			tx.logger.Error("a row panicked", "stack", string(debug.Stack()))
			err = fmt.Errorf("%w: panic: %v", errCannotApply, cause)
		}
	}()
	var batch pgx.Batch
	if tx.guessing {
		err = tx.guess(&batch)
	} else {
		err = tx.load(ctx, conn)
	}
	if err != nil {
		return err
	}
	tx.now = now()
	steps := tx.admit()
	saveShared, err := tx.share(ctx, conn, steps)
	if err != nil {
		return err
	}
	for i := range steps {
		if err := tx.apply(&steps[i]); err != nil {
			return fmt.Errorf("%w: %w", errCannotApply, err)
		}
	}
	if err := tx.settleKeys(); err != nil {
		return err
	}

	if err := tx.save(&batch, saveShared); err != nil {
		return fmt.Errorf("%w: %w", errCannotApply, err)
	}
	if !tx.guessing { // A guess is one batch, which is a transaction by itself.
		batch.Queue("COMMIT")
	}
	if err := sendWrites(ctx, conn, &batch); err != nil {
		// It may have committed all the same, and then a retry changes nothing and tells no one.
		for i := range tx.awaited {
			tx.waiters.tell(i.subject, nil)
		}
		return err
	}
	return nil
}

// now is exact in JSON, in PostgreSQL and in Unix milliseconds alike.
func now() time.Time { return time.Now().UTC().Truncate(time.Millisecond) }

// share calls the service's Share, if it has one.
func (tx *transaction[S]) share(ctx context.Context, conn *pgx.Conn, steps []pending[S]) (save func(*pgx.Batch), err error) {
	if tx.service.Share == nil || len(steps) == 0 {
		return nil, nil
	}
	work := make([]*Work[S], len(steps))
	for i := range steps {
		work[i] = &steps[i].Work
	}
	tx.hunches.queried = tx.service.Queries == nil || slices.ContainsFunc(work, tx.service.Queries)
	if tx.guessing {
		if tx.hunches.queried {
			return nil, errCannotGuess
		}
		conn = nil // The transaction has not begun, so a lock taken now would not last.
	}
	return tx.service.Share(ctx, conn, work)
}

// pending is an input that the table will see.
type pending[S any] struct {
	Work[S]
	job *job[S]
}

// admit returns the inputs for the table. It leaves out duplicates, and turns
// each look at a subject into the inputs that are due.
func (tx *transaction[S]) admit() []pending[S] {
	steps := make([]pending[S], 0, len(tx.jobs))
	add := func(j *job[S]) {
		steps = append(steps, pending[S]{Work[S]{Subject: j.Subject, Input: j.Data, State: &j.after.State}, j})
	}
	usages := tx.usages
	for _, j := range tx.jobs {
		switch {
		case j.event != nil:
			j.duplicate = !tx.freshEvents[j.event.ID]
			delete(tx.freshEvents, j.event.ID)
			if !j.duplicate {
				add(j)
			}
		case j.Key != "":
			usage := usages[0]
			if usages = usages[1:]; usage.First {
				add(j)
			} else {
				j.replayOf, j.err, j.duplicate = usage.Resource, usage.Err, true
			}
		case !j.due.IsZero():
			for _, due := range tx.look(j) {
				add(due)
			}
		case j.Data == nil:
			tx.renewLease(j)
		default:
			add(j)
		}
	}
	return steps
}

// settleKeys frees the keys of refused commands, and refuses their copies in this batch too.
func (tx *transaction[S]) settleKeys() error {
	refused := map[string]error{}
	for _, j := range tx.jobs {
		switch {
		case j.Key == "":
		case j.replayOf != "":
			j.err = refused[j.Key]
		case errors.Is(j.err, idempotency.ErrKeyReused) && refused[j.Key] != nil:
			return splitError(2) // The key is free after all, so the table must see this command.
		case isRefusal(j.err):
			refused[j.Key] = j.err
			tx.freedKeys = append(tx.freedKeys, j.Key)
		}
	}
	return nil
}

func (tx *transaction[S]) afterCommit() {
	tx.handOver()
	tx.endSpans()
	if !tx.guessing {
		tx.learn()
	}
	tx.remember(&tx.inserted)
	tx.remember(&tx.updated)
	tx.counters.transactions.Add(1)
	tx.counters.inputs.Add(int64(len(tx.jobs)))
	tx.dueDeleted.Add(int64(len(tx.oldDue.subjects)))
	if tx.soon {
		tx.dueSoon.Ring()
	}
	for _, started := range tx.starting {
		tx.startCall(started)
	}
	for i := range tx.awaited {
		tx.waiters.tell(i.subject, new(i.snapshot()))
	}
	tx.logSteps()
}

// awaited yields the instances whose new states end a wait.
func (tx *transaction[S]) awaited(yield func(*instance[S]) bool) {
	if tx.service.Awaited == nil {
		return
	}
	for _, i := range tx.order {
		if i.changed && tx.service.Awaited(&i.State) && !yield(i) {
			return
		}
	}
}
