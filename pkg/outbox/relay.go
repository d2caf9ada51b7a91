package outbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/cenkalti/backoff/v4"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/backstep/backstep/internal/bell"
)

// KeyMetadata is the metadata that carries a message's key. It is the one that
// package kafka reads.
const KeyMetadata = "partition_key"

const (
	passRows    = 2000
	passBytes   = 4 << 20
	passTimeout = 20 * time.Second
	sharedPoll  = 20 * time.Millisecond
	// Published rows are deleted together, which keeps the delete out of the next message's way: once
	// there are deleteRows, or the first is deleteDelay old, or none has followed for deleteLull.
	deleteRows  = 64
	deleteDelay = 500 * time.Millisecond
	deleteLull  = 100 * time.Millisecond
	// vacuumBytes is how much is published between two vacuums, and so bounds the deleted rows
	// that a pass steps over. Autovacuum comes once a minute, which is far too seldom for a queue.
	vacuumBytes = 16 << 20
)

// RelayConfig sets up a [Relay]. DB and Publisher are required.
type RelayConfig struct {
	DB *pgxpool.Pool
	// Publisher must return only once the broker has acknowledged the messages.
	Publisher message.Publisher
	// Headers are added to every message, without being stored with each.
	Headers map[string]string
	// Poll is how often to look when [Relay.Wake] is not called. The default is 100 ms.
	Poll time.Duration
	// Logger hears of failures. The default is slog.Default().
	Logger *slog.Logger
}

// Relay moves messages from the outbox to a publisher. Run one in each replica;
// a lease picks one of them, and passes on within 10 s if that one dies or cannot publish.
type Relay struct {
	config RelayConfig
	name   string
	wake   bell.Bell
	handed chan *parcel
	vacuum bell.Bell

	lease lease
	// published are rows that the broker has, and deleteAt is when to delete them. It is never after deleteBy.
	published          []int64
	deleteAt, deleteBy time.Time
	// unvacuumed is the bytes published since the last vacuum.
	unvacuumed int
	frontier   frontier
}

// NewRelay returns a relay that does nothing until [Relay.Run].
func NewRelay(config RelayConfig) *Relay {
	config.Poll = cmp.Or(config.Poll, 100*time.Millisecond)
	config.Logger = cmp.Or(config.Logger, slog.Default())
	return &Relay{
		config: config, name: watermill.NewULID(),
		wake: bell.New(), handed: make(chan *parcel, handovers), vacuum: bell.New(),
	}
}

// Wake has the relay look now. Call it after a commit; it never blocks.
func (r *Relay) Wake() { r.wake.Ring() }

// Run publishes until ctx ends, and then tries for a second more to empty the
// outbox. It outlasts any outage of the database or the broker.
func (r *Relay) Run(ctx context.Context) {
	var vacuuming sync.WaitGroup
	vacuuming.Go(func() { r.vacuumWhenAsked(ctx) })
	defer vacuuming.Wait()
	defer r.finish(ctx)

	for ctx.Err() == nil {
		policy := backoff.NewExponentialBackOff(backoff.WithInitialInterval(50*time.Millisecond),
			backoff.WithMaxInterval(2*time.Second), backoff.WithMaxElapsedTime(0))
		_ = backoff.RetryNotify(func() error { return r.drain(ctx) }, backoff.WithContext(policy, ctx),
			func(err error, pause time.Duration) {
				r.config.Logger.Warn("the outbox cannot be published yet", "error", err, "pause", pause)
			}) // It fails only when ctx ends.
		r.rest(ctx)
	}
}

// rest publishes what is handed over, and returns when the outbox must be read.
func (r *Relay) rest(ctx context.Context) {
	poll := r.config.Poll
	if r.lease.held && r.lease.shared {
		poll = min(poll, sharedPoll)
	}
	poll = min(poll, leaseCheck)
	pollAt, polled := time.Now().Add(poll), time.NewTimer(poll)
	defer polled.Stop()
	for {
		if r.lease.held && len(r.published) > 0 {
			polled.Reset(min(time.Until(pollAt), time.Until(r.deleteAt)))
		}
		select {
		case first := <-r.handed:
			// After a failure the rows are still in the outbox, and the read that follows reports the cause.
			if runs, ok := r.accept(first); ok && r.lease.fresh() && r.publish(ctx, runs) == nil && !r.timeToDelete() {
				continue
			}
		case <-r.wake:
		case <-polled.C:
		case <-ctx.Done():
		}
		return
	}
}

func (r *Relay) finish(ctx context.Context) {
	if !r.lease.held {
		return
	}
	for _, last := range []func(context.Context){r.empty, r.resign} {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		last(ctx) // What is left waits for the next relay.
		cancel()
	}
}

func (r *Relay) empty(ctx context.Context) {
	for r.drain(ctx) == nil && r.lease.held && len(r.published) > 0 {
		r.deleteAt = time.Time{}
	}
}

func (r *Relay) drain(ctx context.Context) error {
	for {
		if more, err := r.pass(ctx); err != nil || !more {
			return err
		}
	}
}

// pass publishes the oldest rows, whatever they are. A cursor would skip a row
// whose transaction drew its id early and committed late.
func (r *Relay) pass(ctx context.Context) (more bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	if err := r.checkLease(ctx); err != nil || !r.lease.held {
		return false, err
	}
	runs, more, err := r.exchange(ctx)
	if err != nil {
		r.frontier = frontier{} // The database that comes back may be an older one.
		return false, fmt.Errorf("read the outbox: %w", err)
	}
	return more, r.publish(ctx, runs)
}

func (r *Relay) publish(ctx context.Context, runs []*run) error {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	if len(r.published) == 0 {
		r.deleteBy = time.Now().Add(deleteDelay)
	}
	for _, run := range runs {
		run.messages[0].SetContext(ctx)
		if err := r.config.Publisher.Publish(run.topic, run.messages...); err != nil {
			r.lease.failing, r.frontier.settled = cmp.Or(r.lease.failing, time.Now()), 0
			return fmt.Errorf("publish to %s: %w", run.topic, err)
		}
		r.published, r.unvacuumed = append(r.published, run.ids...), r.unvacuumed+run.bytes
		r.deleteAt = time.Now().Add(min(deleteLull, time.Until(r.deleteBy)))
		r.frontier.advance(run.ids)
	}
	r.lease.failing = time.Time{}
	return nil
}

func (r *Relay) vacuumWhenAsked(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.vacuum:
			if _, err := r.config.DB.Exec(ctx, `VACUUM (SKIP_LOCKED, INDEX_CLEANUP ON) outbox`); err != nil && ctx.Err() == nil {
				r.config.Logger.Warn("the outbox could not be vacuumed", "error", err)
			}
		}
	}
}

// Age returns how long the first unpublished message has waited, or 0 if there is none.
// A published one counts until its row is deleted, for up to half a second.
func Age(ctx context.Context, db *pgxpool.Pool) (time.Duration, error) {
	var age time.Duration
	err := db.QueryRow(ctx, `SELECT now() - created_at FROM outbox ORDER BY id LIMIT 1`).Scan(&age)
	if err != nil && !errors.Is(err, pgx.ErrNoRows) {
		return 0, fmt.Errorf("outbox: read its age: %w", err)
	}
	return max(age, 0), nil
}
