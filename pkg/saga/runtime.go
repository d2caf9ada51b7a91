package saga

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/backstep/backstep/internal/bell"
	"github.com/backstep/backstep/pkg/events"
	"github.com/backstep/backstep/pkg/outbox"
)

// Why a runtime cannot take an input now. Both are worth a retry.
var (
	ErrBusy        = errors.New("too much work is waiting")
	ErrUnavailable = errors.New("the service cannot use its database now")
)

// drainTime is how long a stopping runtime waits for calls that are under way.
const drainTime = 10 * time.Second

// Runtime does the I/O for one replica of one service. It is safe for concurrent use.
type Runtime[S any] struct {
	Store[S]
	service Service[S]
	config  Config
	name    string
	logger  *slog.Logger
	relay   *outbox.Relay
	// shard is this replica's row of each count.
	shard int32

	// underWay has work that was accepted earlier. It goes before fresh, which has new work.
	underWay, fresh chan *job[S]
	calls           calls
	waiters         waiters[S]
	// session is the connection on which jobs are applied, and memory and hunches serve its guesses.
	session *pgxpool.Pool
	memory  memory
	hunches hunches
	// dueSoon wakes the loop that looks for due work, and dueDeleted counts rows for its vacuum.
	dueSoon    bell.Bell
	dueDeleted atomic.Int64

	// started closes once the tables exist, stopping once waits should end, and
	// stopped once no job will be answered.
	started, stopping, stopped chan struct{}
	endWaits                   sync.Once
	counters                   counters
}

// New returns a runtime for service, or says what is wrong with its table. It does no I/O.
func New[S any](config Config, service Service[S]) (*Runtime[S], error) {
	if config.DB == nil || config.Publisher == nil || config.Subscriber == nil || service.Table == nil {
		return nil, errors.New("saga: a runtime needs a DB, a Publisher, a Subscriber and a Table")
	}
	if err := service.Table.Validate(); err != nil {
		return nil, fmt.Errorf("saga: %w", err)
	}
	config = config.withDefaults()
	name := service.Table.Service.Name
	logger := config.Logger.With("service", name)
	return &Runtime[S]{
		Store: Store[S]{DB: config.DB}, service: service, config: config, name: name, logger: logger,
		relay: outbox.NewRelay(outbox.RelayConfig{
			DB: config.DB, Publisher: config.Publisher, Logger: logger, Poll: time.Second,
			Headers: map[string]string{"content-type": events.ContentType},
		}),
		shard:    rand.Int32N(16),
		underWay: make(chan *job[S], 2*maxBatch), fresh: make(chan *job[S], 2*maxBatch),
		calls:   calls{limit: int64(config.MaxCalls)},
		waiters: waiters[S]{bySubject: map[string][]*waiter[S]{}, announce: make(chan string, 8*maxBatch)},
		hunches: hunches{streaks: map[string]int{}},
		dueSoon: bell.New(),
		started: make(chan struct{}), stopping: make(chan struct{}), stopped: make(chan struct{}),
	}, nil
}

// Run migrates the database and serves until ctx ends. It waits out any outage
// of the database or the broker, at the start too. Before it returns, it finishes
// the work in hand and gives calls that are under way a few seconds to answer.
// Call it once.
func (r *Runtime[S]) Run(ctx context.Context) error {
	if persist(ctx, r.logger, "the database is not ready yet", func() error { return r.migrate(ctx) }) != nil {
		close(r.stopped)
		return r.config.Subscriber.Close() // Only the end of ctx stops the attempts.
	}

	// The parts that finish work outlive those that bring it in.
	outliving := context.WithoutCancel(ctx)
	var err error
	if r.session, err = openSession(outliving, r.config.DB); err != nil {
		close(r.stopped)
		return errors.Join(err, r.config.Subscriber.Close())
	}
	defer r.session.Close()
	stopRelay := spawn(outliving, r.relay.Run)
	stopListening := spawn(outliving, r.shareChanges)
	stopApplying := spawn(outliving, r.applyJobs)
	stopTidying := spawn(ctx, r.tidy)
	stopDueWork := spawn(ctx, r.runDueWork)
	close(r.started)

	err = r.consume(ctx)

	r.EndWaits()
	stopDueWork()
	stopTidying()
	r.calls.drain(drainTime)
	stopApplying()
	close(r.stopped)
	r.calls.running.Wait()
	stopListening()
	stopRelay()
	return err
}

// spawn runs loop in a goroutine. The function it returns ends the loop and waits for it.
func spawn(ctx context.Context, loop func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { loop(ctx) })
	return func() { cancel(); running.Wait() }
}

// EndWaits has every wait, now and later, return its subject as it stands. Call
// it when a shutdown begins, so that an HTTP server can finish its requests.
func (r *Runtime[S]) EndWaits() { r.endWaits.Do(func() { close(r.stopping) }) }

// Started is closed once the tables exist and the runtime takes inputs.
func (r *Runtime[S]) Started() <-chan struct{} { return r.started }

// Ready returns nil if the runtime can do all of its work now. It asks the
// Subscriber too, if that has a method Ready(context.Context) error.
func (r *Runtime[S]) Ready(ctx context.Context) error {
	if !isClosed(r.started) || isClosed(r.stopped) {
		return ErrUnavailable
	}
	if err := r.config.DB.Ping(ctx); err != nil {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	if broker, ok := r.config.Subscriber.(interface{ Ready(context.Context) error }); ok {
		return broker.Ready(ctx)
	}
	return nil
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// Stats counts what one replica has done since it started.
type Stats struct {
	// Each record read counts in one of these five: it changed a state, was in the
	// inbox, was ignored by a row, was of a type that no row is on, or became a case.
	Applied, Duplicates, Ignored, Skipped, DeadLetters int64
	// Transactions have committed, with Inputs in them.
	Transactions, Inputs int64
	// Calls are under way now.
	Calls int64
}

type counters struct {
	applied, duplicates, ignored, skipped, deadLetters, transactions, inputs atomic.Int64
}

// Stats does no I/O.
func (r *Runtime[S]) Stats() Stats {
	c := &r.counters
	return Stats{
		Applied: c.applied.Load(), Duplicates: c.duplicates.Load(), Ignored: c.ignored.Load(),
		Skipped: c.skipped.Load(), DeadLetters: c.deadLetters.Load(),
		Transactions: c.transactions.Load(), Inputs: c.inputs.Load(), Calls: r.calls.unanswered.Load(),
	}
}
