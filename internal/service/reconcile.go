package service

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/backstep/backstep/internal/api"
	"github.com/backstep/backstep/internal/bell"
	"github.com/backstep/backstep/pkg/saga"
)

// Schedule is how often a service reconciles by itself.
type Schedule struct {
	Every time.Duration `name:"reconcile-every" env:"BACKSTEP_RECONCILE_EVERY" default:"6h" help:"The time from the end of one reconciliation to the next. A negative time means only on demand."`
}

// Progress is how far a reconciliation has come. It is stored after each page.
type Progress struct {
	// Number counts the service's runs.
	Number    int64
	OnDemand  bool
	StartedAt time.Time
	// Cursor is empty at the start, and then whatever the last page left in it.
	Cursor               string
	Checked, Differences int64
	Finished             bool
}

// Count notes that one more record has been compared.
func (p *Progress) Count(differs bool) {
	p.Checked++
	if differs {
		p.Differences++
	}
}

// Comparer is what is particular to one service's reconciliation. Both methods must be safe to repeat.
type Comparer interface {
	// ComparePage does a bounded piece of the work, and advances progress.
	ComparePage(ctx context.Context, progress *Progress) error
	// CompareAgain looks at what one mismatch case was about.
	CompareAgain(ctx context.Context, mismatch saga.Case) error
}

const (
	reconcileLease = 10 * time.Second
	// reconcilePoll finds a run that is due, or that another replica has left.
	reconcilePoll = 2 * time.Second
)

var (
	reconcileRunning = Metric("reconciliation_running_seconds", "How long the present reconciliation has run; 0 if none is running.")
	reconcileFailing = Metric("reconciliation_failing", "1 while an error holds the reconciliation up.")
)

// reconciler runs a service's reconciliations, on one replica at a time. The
// lease only saves work: two replicas that both believe they hold it do no harm.
type reconciler struct {
	Comparer
	db     *pgxpool.Pool
	logger *slog.Logger
	every  time.Duration
	holder string

	wake    bell.Bell
	retried chan saga.Case
}

// Reconcile adds the routes and loops of reconciliation. The service's migrations must make the table reconciliation.
func (h *Host[S]) Reconcile(schedule Schedule, comparer Comparer) {
	r := &reconciler{
		Comparer: comparer, db: h.Pool, logger: h.Logger, every: schedule.Every, holder: rand.Text(),
		wake: bell.New(), retried: make(chan saga.Case, 1000),
	}
	Handle(h.Server, Route{
		ID: "start-reconciliation", Pattern: "POST /v1/reconciliations", Roles: Operators, Status: http.StatusAccepted,
		Summary: "Reconcile all history now, or as soon as the present run ends",
	}, func(ctx context.Context, _ *struct{}) (*Body[api.Reconciliation], error) {
		if err := r.queue(ctx); err != nil {
			return nil, err
		}
		return r.latest(ctx, nil)
	})
	Handle(h.Server, Route{
		ID: "get-reconciliation", Pattern: "GET /v1/reconciliations/latest", Roles: Staff, Summary: "See how far the latest reconciliation has come",
	}, r.latest)
	h.decided = r.noteDecision
	h.Metrics.AtScrape(r.sample)
	h.Go(r.loop)
	h.Go(r.compareRetried)
}

func (r *reconciler) queue(ctx context.Context) error {
	_, err := r.db.Exec(ctx, `UPDATE reconciliation SET queued = true`)
	r.wake.Ring()
	return err
}

func (r *reconciler) latest(ctx context.Context, _ *struct{}) (*Body[api.Reconciliation], error) {
	rows, _ := r.db.Query(ctx, `SELECT number, CASE WHEN number = 0 THEN 'none' WHEN finished_at IS NULL THEN 'running' ELSE 'finished' END,
		queued, on_demand, checked, differences, last_error,
		CASE WHEN number > 0 THEN started_at AT TIME ZONE 'UTC' END, CASE WHEN number > 0 THEN finished_at AT TIME ZONE 'UTC' END
		FROM reconciliation`)
	run, err := pgx.CollectOneRow(rows, pgx.RowToStructByPos[api.Reconciliation])
	return &Body[api.Reconciliation]{run}, err
}

func (r *reconciler) sample(ctx context.Context, sample Sample) error {
	var running, failing float64
	err := r.db.QueryRow(ctx, `SELECT CASE WHEN finished_at IS NULL THEN extract(epoch FROM now() - started_at) ELSE 0 END,
		(last_error <> '')::int FROM reconciliation`).Scan(&running, &failing)
	if err == nil {
		sample(reconcileRunning, prometheus.GaugeValue, running)
		sample(reconcileFailing, prometheus.GaugeValue, failing)
	}
	return err
}

func (r *reconciler) loop(ctx context.Context) {
	pauses := backoff.NewExponentialBackOff(backoff.WithMaxInterval(time.Minute), backoff.WithMaxElapsedTime(0))
	for {
		pause := reconcilePoll
		if err := r.runIfDue(ctx); err == nil {
			pauses.Reset()
		} else if ctx.Err() == nil {
			pause = pauses.NextBackOff()
			r.logger.Warn("reconciliation is held up, and will go on from the same page", "error", err, "pause", pause)
		}
		select {
		case <-ctx.Done():
			return
		case <-r.wake:
		case <-time.After(pause):
		}
	}
}

// claim starts a run if one is due, and leases the run that is unfinished. A run
// that is held up gives way to one that was asked for, in case its cursor is at fault.
func (r *reconciler) claim(ctx context.Context) (progress Progress, err error) {
	if _, err := r.db.Exec(ctx, `
		UPDATE reconciliation SET number = number + 1, on_demand = queued, queued = false, cursor = '', checked = 0, differences = 0,
			last_error = '', started_at = now(), finished_at = NULL
		WHERE queued AND (finished_at IS NOT NULL OR last_error <> '') OR $1 > interval '0' AND finished_at < now() - $1`, r.every); err != nil {
		return progress, err
	}
	err = r.db.QueryRow(ctx, `UPDATE reconciliation SET holder = $1, held_until = now() + $2
		WHERE finished_at IS NULL AND held_until < now() RETURNING number, on_demand, started_at, cursor, checked, differences`,
		r.holder, reconcileLease).Scan(&progress.Number, &progress.OnDemand, &progress.StartedAt, &progress.Cursor, &progress.Checked, &progress.Differences)
	return progress, err
}

func (r *reconciler) runIfDue(ctx context.Context) error {
	progress, err := r.claim(ctx)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil
	} else if err != nil {
		return err
	}
	defer r.keepLease(ctx)()
	for !progress.Finished {
		if err := r.ComparePage(ctx, &progress); err != nil {
			_, _ = r.db.Exec(ctx, `UPDATE reconciliation SET last_error = $3 WHERE holder = $1 AND number = $2`,
				r.holder, progress.Number, shownError(err)) // The log has it too.
			return err
		}
		saved, err := r.db.Exec(ctx, `UPDATE reconciliation SET cursor = $3, checked = $4, differences = $5, last_error = '',
			finished_at = CASE WHEN $6 THEN now() END WHERE holder = $1 AND number = $2`,
			r.holder, progress.Number, progress.Cursor, progress.Checked, progress.Differences, progress.Finished)
		if err != nil || saved.RowsAffected() == 0 { // Another replica has taken over.
			return err
		}
	}
	r.logger.Info("reconciliation finished", "number", progress.Number, "checked", progress.Checked, "differences", progress.Differences)
	return nil
}

// shownError keeps the database's address out of an answer.
func shownError(err error) string {
	if errors.Is(err, saga.ErrUnavailable) {
		return saga.ErrUnavailable.Error()
	}
	return err.Error()
}

// keepLease renews the lease, however long a page takes, until it is released.
func (r *reconciler) keepLease(ctx context.Context) (release func()) {
	extend := func(by time.Duration) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		_, _ = r.db.Exec(ctx, `UPDATE reconciliation SET held_until = now() + $2 WHERE holder = $1`, r.holder, by) // At worst it runs out.
	}
	released := make(chan struct{})
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for {
			select {
			case <-released:
				extend(0)
				return
			case <-time.After(reconcileLease / 4):
				extend(reconcileLease)
			}
		}
	})
	return func() { close(released); renewing.Wait() }
}

// noteDecision has a retried mismatch compared again without waiting for a whole run.
func (r *reconciler) noteDecision(ctx context.Context, decided saga.Case) {
	if decided.Kind != api.CaseMismatch || decided.Action != api.ActionRetry {
		return
	}
	select {
	case r.retried <- decided:
	default:
		r.queueInstead(ctx, decided, errors.New("too many retries are waiting"))
	}
}

func (r *reconciler) compareRetried(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			if len(r.retried) > 0 {
				r.queueInstead(ctx, <-r.retried, ctx.Err())
			}
			return
		case mismatch := <-r.retried:
			if err := r.CompareAgain(ctx, mismatch); err != nil {
				r.queueInstead(ctx, mismatch, err)
			}
		}
	}
}

func (r *reconciler) queueInstead(ctx context.Context, mismatch saga.Case, cause error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	r.logger.Info("a retried mismatch is left to a whole reconciliation", "case_id", mismatch.ID, "error", errors.Join(cause, r.queue(ctx)))
}
