package saga

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

const (
	maxBatch = 1024
	// maxBatchBytes bounds the stored states that one transaction takes on, and so its memory and
	// its time. A small input can name a large state, so bounding the inputs is not enough.
	maxBatchBytes = 4 << 20
	// batchTimeout ends a transaction whose connection has gone silent.
	batchTimeout = 10 * time.Second
	maxConflicts = 5
	// patience is how long one of a service's Patient events waits for company.
	patience = 10 * time.Millisecond
	// outagePause gathers the retries into few batches, which spares the log and a database that is coming back.
	outagePause = 200 * time.Millisecond
)

// errCannotApply marks an input that will fail however often it is tried.
var errCannotApply = errors.New("the input cannot be applied")

// splitError says that jobs which are each sound must go in at least so many transactions.
type splitError int

func (parts splitError) Error() string {
	return fmt.Sprintf("the batch must be split in %d", int(parts))
}

// applyJobs is the group commit. It takes whatever is waiting: the longer a
// transaction takes, the larger the next one is. Only a lone patient event lingers.
func (r *Runtime[S]) applyJobs(ctx context.Context) {
	stopCalls := r.calls.open(ctx)
	defer stopCalls()
	for ctx.Err() == nil {
		r.settle(ctx, slices.DeleteFunc(r.nextBatch(ctx, patience), func(j *job[S]) bool { return isClosed(j.abandoned) }))
	}
}

func (r *Runtime[S]) nextBatch(ctx context.Context, linger time.Duration) []*job[S] {
	jobs := r.take(ctx, nil, nil)
	if len(jobs) == 1 && jobs[0].event != nil && includes(r.service.Patient, jobs[0].Data) {
		return r.take(ctx, jobs, time.After(linger))
	}
	return jobs
}

// take waits for a job, until limit, and adds it to jobs with all others that are waiting.
func (r *Runtime[S]) take(ctx context.Context, jobs []*job[S], limit <-chan time.Time) []*job[S] {
	select {
	case first := <-r.underWay:
		jobs = append(jobs, first)
	case first := <-r.fresh:
		jobs = append(jobs, first)
	case <-limit:
	case <-ctx.Done():
		return jobs
	}
	for _, queue := range [...]chan *job[S]{r.underWay, r.fresh} {
		for range min(len(queue), maxBatch-len(jobs)) {
			jobs = append(jobs, <-queue)
		}
	}
	return jobs
}

// settle gives each job its verdict. If the jobs cannot commit together because
// of what one of them holds, it halves them until that one stands alone.
func (r *Runtime[S]) settle(ctx context.Context, jobs []*job[S]) {
	if len(jobs) == 0 {
		return
	}
	err := r.transact(ctx, jobs)
	for conflicts := 0; isConflict(err) && conflicts < maxConflicts; conflicts++ {
		err = r.transact(ctx, jobs)
	}
	parts, split := errors.AsType[splitError](err)
	switch {
	case err == nil:
	case len(jobs) > 1 && (split || isInputFault(err) || isConflict(err)):
		for part := range slices.Chunk(jobs, (len(jobs)-1)/max(int(parts), 2)+1) {
			r.settle(ctx, part)
		}
		return
	case isInputFault(err):
		r.about(jobs[0].Subject).Error("an input cannot be applied", "error", err)
		if !errors.Is(err, errCannotApply) {
			err = fmt.Errorf("%w: %w", errCannotApply, err)
		}
	default:
		r.logger.Warn("a transaction failed; its inputs will be tried again", "inputs", len(jobs), "error", err)
		err = fmt.Errorf("%w: %w", ErrUnavailable, err)
		defer time.Sleep(outagePause)
	}
	for _, j := range jobs {
		if err != nil {
			j.verdict = verdict[S]{err: err}
		}
		j.settled()
	}
}

func sqlState(err error) string {
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok {
		return failure.Code
	}
	return "00000"
}

// isConflict reports a race with another replica: a deadlock, or two first writes of one row.
func isConflict(err error) bool {
	code := sqlState(err)
	return code == "40P01" || code == "40001" || code == "23505"
}

// isInputFault reports an error that lies in the data and not in the database's
// health: a bad value, a broken constraint, or a limit passed. A unique key
// counts once the retries have shown that it was no race.
func isInputFault(err error) bool {
	class := sqlState(err)[:2]
	return errors.Is(err, errCannotApply) || class == "22" || class == "23" || class == "54"
}
