package saga

import (
	"cmp"
	"context"
	"io/fs"
	"log/slog"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/cenkalti/backoff/v4"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"go.opentelemetry.io/otel/trace"

	"github.com/backstep/backstep/pkg/events"
)

// Service is a table and the parts around it. Only Table is required.
type Service[S any] struct {
	Table *Table[S]

	// Perform makes the call that state.Calling names, and returns the answer as
	// an input. An error becomes [CallFailed]. It runs outside any transaction,
	// many at once, must not change state, and must bound its own time.
	Perform func(ctx context.Context, subject string, state State[S]) (events.Data, error)

	// Awaited reports whether a state ends a wait: see [Command] and [Runtime.Wait].
	Awaited func(*State[S]) bool

	// Label groups subjects for [Runtime.List] and [Runtime.Counts]. An empty label is none.
	Label func(*State[S]) string
	// Passing are labels that a subject has only briefly, and only with a
	// deadline or a call. They are listed without the cost of an index.
	Passing []string
	// Uncounted saves the write behind [Runtime.Counts], which then fails. Labels only serve
	// lists. It is for good: unsetting it does not bring the counts up to date.
	Uncounted bool

	// Brief are phases that a subject soon leaves for a call or a deadline. It keeps its place
	// among the due work meanwhile, which saves two writes, or costs one look if it stays long.
	Brief []Phase
	// Patient are events that only leave a note, and that another input soon follows. One that is alone
	// in the queue waits up to 10 ms to share that commit. Its key's later records wait behind it.
	Patient []events.Data

	// Migrations has a folder "migrations" of goose SQL files, for the service's own tables.
	Migrations fs.FS
	// Share loads rows that subjects share, such as stock, before the table sees
	// the work. tx is in the work's transaction, and the subjects are locked. It
	// must lock its rows in a fixed order, and may bind them into the states. The
	// function it returns, if any, is called after the table, to queue the writes.
	Share func(ctx context.Context, tx *pgx.Conn, work []*Work[S]) (save func(*pgx.Batch), err error)
	// Queries, if set, reports whether Share needs tx for a step. A batch with no
	// such step can take one round trip in place of two or three. Share then gets a
	// nil tx, and the subjects are locked just before its writes. Those must fail if
	// what it assumed is false, by a constraint or by SELECT saga_stale(): the
	// batch then runs again, with a tx.
	Queries func(*Work[S]) bool

	// Decide carries out an action on a case from [Runtime.Report], before the
	// case closes. Two people can decide at once, so it must be safe to repeat.
	Decide func(ctx context.Context, reported Case, action string) error
}

// Work is one input that is about to be applied, with its subject's state.
type Work[S any] struct {
	Subject string
	Input   events.Data
	// State is the same for all of a subject's work in one transaction.
	State *State[S]
	// Applied is set once the input has changed the state.
	Applied bool
}

// Config connects a runtime. DB, Publisher and Subscriber are required.
type Config struct {
	// DB must lead to PostgreSQL itself, or to a pooler in session mode. With the same
	// settings, the runtime opens one more connection, on which it applies inputs.
	DB *pgxpool.Pool
	// Publisher must return only once the broker has acknowledged the messages.
	Publisher message.Publisher
	// Subscriber reads as the service's own consumer group. The runtime closes it. That of
	// package kafka is fastest with its Bundle set.
	Subscriber message.Subscriber
	// Prefix starts the name of each topic: see [events.Source.Topic]. The default is "backstep".
	Prefix string

	Retries Retries
	// MaxCalls is how many calls may be under way at once. The default is 2,048.
	MaxCalls int
	// InboxRetention is how long the inbox keeps an event's id. The default is 10 minutes.
	InboxRetention time.Duration
	// Logger defaults to slog.Default(). Each step is logged at the debug level.
	Logger *slog.Logger
	// SubjectKey names the subject in log lines and spans. The default is "subject".
	SubjectKey string
	// Tracer, if set, records a span for each step, call and published event. A
	// subject's spans form one trace, across services, restarts and deadlines.
	Tracer trace.Tracer
}

func (c Config) withDefaults() Config {
	c.Prefix = cmp.Or(c.Prefix, "backstep")
	c.Retries = c.Retries.withDefaults()
	c.MaxCalls = cmp.Or(c.MaxCalls, 2048)
	c.InboxRetention = cmp.Or(c.InboxRetention, 10*time.Minute)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.SubjectKey = cmp.Or(c.SubjectKey, "subject")
	if c.Tracer != nil {
		c.Publisher = tracedPublisher{c.Publisher, c.Tracer}
	}
	return c
}

// Retries paces [Step.Retry]. Attempts are stored, so they outlast a restart.
type Retries struct {
	// Attempts is how many may fail in one phase before [CallFailed] says that they are exhausted. The default is 8.
	Attempts int
	// Pause is the first pause. It doubles up to MaxPause, with jitter. The defaults are 200 ms and 10 s.
	Pause, MaxPause time.Duration
}

const (
	jitter = 0.25
	// After this many attempts a call is unlikely to heal soon, and the pause is slowFactor times as long.
	slowAttempts, slowFactor = 200, 60
)

func (r Retries) withDefaults() Retries {
	return Retries{cmp.Or(r.Attempts, 8), cmp.Or(r.Pause, 200*time.Millisecond), cmp.Or(r.MaxPause, 10*time.Second)}
}

// Budget is the most that the pauses can add up to before the attempts are exhausted.
func (r Retries) Budget() time.Duration {
	r = r.withDefaults()
	var total time.Duration
	policy := r.policy(0)
	for range r.Attempts - 1 {
		total += policy.NextBackOff()
	}
	return time.Duration(float64(total) * (1 + jitter))
}

func (r Retries) policy(jitter float64) *backoff.ExponentialBackOff {
	return backoff.NewExponentialBackOff(backoff.WithInitialInterval(min(r.Pause, r.MaxPause)), backoff.WithMultiplier(2),
		backoff.WithMaxInterval(r.MaxPause), backoff.WithRandomizationFactor(jitter), backoff.WithMaxElapsedTime(0))
}

// pause returns the pause after so many failed attempts.
func (r Retries) pause(attempts int) time.Duration {
	policy := r.policy(jitter)
	pause := policy.NextBackOff()
	for range min(attempts, 32) - 1 {
		pause = policy.NextBackOff()
	}
	if attempts > max(slowAttempts, r.Attempts) {
		pause *= slowFactor
	}
	return pause
}

// persist calls try until it succeeds or ctx ends, and logs each failure as what.
func persist(ctx context.Context, logger *slog.Logger, what string, try func() error) error {
	policy := Retries{Pause: 50 * time.Millisecond, MaxPause: 2 * time.Second}.policy(jitter)
	return backoff.RetryNotify(try, backoff.WithContext(policy, ctx), func(err error, pause time.Duration) {
		logger.Warn(what, "error", err, "pause", pause)
	})
}
