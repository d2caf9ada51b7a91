package saga

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/backstep/backstep/pkg/idempotency"
)

const (
	// duePoll finds work that other replicas have left. This one's own wakes the loop.
	duePoll = time.Second
	// dueRest is the least time between two looks that are not behind.
	dueRest = 10 * time.Millisecond
	// dueVacuum is how many deleted rows a look may have to step over.
	dueVacuum = 20_000
)

// runDueWork has the subjects in saga_due looked at when their times come.
func (r *Runtime[S]) runDueWork(ctx context.Context) {
	for ctx.Err() == nil {
		var next time.Time
		_ = persist(ctx, r.logger, "due work cannot be done yet", func() (err error) {
			next, err = r.doDueWork(ctx)
			return err
		}) // It fails only when ctx ends.
		if time.Until(next) <= 0 && r.calls.free() > 0 {
			continue
		}
		time.Sleep(dueRest)
		select {
		case <-time.After(time.Until(next)):
		case <-r.dueSoon:
		case <-ctx.Done():
		}
	}
}

// doDueWork does one batch of what is due, and returns when to come back.
func (r *Runtime[S]) doDueWork(ctx context.Context) (next time.Time, err error) {
	// Rows whose calls cannot start would only be read again, so take few while the slots are full.
	limit := min(max(r.calls.free(), 16), maxBatch)
	jobs, next, err := r.readDue(ctx, limit)
	if err != nil {
		return next, err
	}
	if int64(len(jobs)) == limit {
		next = time.Time{}
	} else {
		r.calls.backlog.Store(false)
	}
	if err := r.runAll(ctx, jobs...); err != nil {
		return next, err
	}
	for _, j := range jobs {
		err := j.err
		if errors.Is(err, errCannotApply) {
			err = r.setAside(ctx, j, err)
		}
		if err != nil {
			return next, err
		}
	}
	return next, nil
}

func (r *Runtime[S]) readDue(ctx context.Context, limit int64) (jobs []*job[S], next time.Time, err error) {
	ctx, cancel := context.WithTimeout(ctx, batchTimeout)
	defer cancel()
	start := now()
	next = start.Add(duePoll)
	var batch pgx.Batch
	batch.Queue(prelude)
	batch.Queue(`SELECT at, subject FROM saga_due WHERE at < $1 ORDER BY at LIMIT $2`, next, limit).Query(func(rows pgx.Rows) error {
		var at time.Time
		var subject string
		_, err := pgx.ForEachRow(rows, []any{&at, &subject}, func() error {
			if !at.After(start) {
				jobs = append(jobs, &job[S]{Command: Command{Subject: subject}, due: at})
			} else if at.Before(next) {
				next = at
			}
			return nil
		})
		return err
	})
	err = r.config.DB.SendBatch(ctx, &batch).Close()
	return jobs, next, err
}

// setAside keeps a subject whose due work fails from blocking the others, and tells a person.
func (r *Runtime[S]) setAside(ctx context.Context, j *job[S], cause error) error {
	if _, err := r.config.DB.Exec(ctx, `UPDATE saga_due SET at = now() + interval '1 minute' WHERE at = $1 AND subject = $2`,
		j.due, j.Subject); err != nil {
		return err
	}
	return r.Report(ctx, "due "+j.Subject, j.Subject, Problem{
		Kind: "stuck", Actions: []string{ActionRetry}, Cause: "work that is due fails, and is tried again each minute: " + cause.Error(),
	})
}

// look returns the inputs that are due for j's subject.
func (tx *transaction[S]) look(j *job[S]) []*job[S] {
	i := j.after
	i.looked, i.first = true, true
	if !j.due.Equal(time.UnixMilli(i.Due)) {
		tx.oldDue.add(j.due, i.subject) // Another replica was here first, or the row was set aside.
		i.changed = i.exists()
	}
	var due []*job[S]
	if i.Running && i.CallAt <= tx.now.UnixMilli() {
		due = append(due, &job[S]{Command: Command{Subject: i.subject, Data: CallFailed{Err: errLeaseEnded}}, answers: i.Call, verdict: j.verdict})
	}
	if tx.deadlinePassed(i) {
		due = append(due, &job[S]{Command: Command{Subject: i.subject, Data: DeadlinePassed{}}, due: j.due, verdict: j.verdict})
	}
	return due
}

func (tx *transaction[S]) deadlinePassed(i *instance[S]) bool {
	return !i.Deadline.IsZero() && !tx.now.Before(i.Deadline)
}

// reschedule gives the subject the row of saga_due that it needs.
func (tx *transaction[S]) reschedule(i *instance[S]) {
	wanted := i.wanted()
	earlyEnough := i.Due != 0 && (i.Due <= wanted || wanted == 0 && slices.Contains(tx.service.Brief, i.Phase))
	if !i.looked && earlyEnough || i.Due == wanted && !i.changed {
		return
	}
	if i.Due != 0 {
		tx.oldDue.add(time.UnixMilli(i.Due), i.subject)
	}
	if wanted != 0 {
		tx.newDue.add(time.UnixMilli(wanted), i.subject)
		tx.soon = tx.soon || wanted < tx.now.Add(duePoll).UnixMilli()
	}
	i.Due, i.changed = wanted, true
}

// tidy keeps the inbox and the due work small.
func (r *Runtime[S]) tidy(ctx context.Context) {
	trim, vacuum := time.NewTicker(r.config.InboxRetention/2), time.NewTicker(5*time.Second)
	defer trim.Stop()
	defer vacuum.Stop()
	for {
		var err error
		select {
		case <-ctx.Done():
			return
		case <-trim.C:
			_, err = idempotency.Trim(ctx, r.config.DB, r.name, r.config.InboxRetention)
		case <-vacuum.C:
			if r.dueDeleted.Load() >= dueVacuum {
				r.dueDeleted.Store(0)
				_, err = r.config.DB.Exec(ctx, `VACUUM (SKIP_LOCKED, INDEX_CLEANUP ON) saga_due`)
			}
		}
		if err != nil && ctx.Err() == nil {
			r.logger.Warn("old rows could not be removed", "error", err)
		}
	}
}
