package saga

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/backstep/backstep/pkg/events"
)

// ErrStale says that a subject has changed since the version that a command named.
var ErrStale = errors.New("the subject has changed")

// Command is an input from outside the saga, such as an HTTP request.
type Command struct {
	Subject string
	Data    events.Data
	// By and Note go in the journal.
	By, Note string

	// Key, if set, makes the command take effect once. Fingerprint tells it from
	// other commands with the same key: see [idempotency.Fingerprint]. A refused
	// command does not use its key up.
	Key         string
	Fingerprint []byte
	// IfVersion, if not 0, refuses the command with [ErrStale] unless the subject has that version.
	IfVersion int64
	// Fresh marks new work. It goes after work under way, and gets [ErrBusy] rather than wait for room.
	Fresh bool
	// Wait holds the result for up to this long, until the state is one that the service's Awaited wants.
	Wait time.Duration
}

// Result is a subject after a command, and after any later inputs that shared its transaction.
type Result[S any] struct {
	Snapshot[S]
	// Replayed says that an earlier command had the key. The snapshot is then of that command's subject.
	Replayed bool
	// Ignored is the reason of the row that ignored the command.
	Ignored string
}

// Submit applies command and returns once it is committed.
//
// A refusal wraps [ErrRefused], and changed nothing. After [ErrUnavailable], or
// the end of ctx, the command may or may not have taken effect: send it again
// with the same key.
func (r *Runtime[S]) Submit(ctx context.Context, command Command) (Result[S], error) {
	var watching *waiter[S]
	if command.Wait > 0 {
		watching = r.waiters.add(command.Subject)
		defer r.waiters.remove(watching)
	}
	next := &job[S]{Command: command}
	if r.config.Tracer != nil {
		next.caller = trace.SpanFromContext(ctx)
	}
	if err := r.run(ctx, next); err != nil {
		return Result[S]{}, err
	}
	result := Result[S]{Ignored: next.ignored, Replayed: next.replayOf != ""}
	var err error
	if result.Replayed {
		result.Snapshot, err = r.Wait(ctx, next.replayOf, command.Wait)
	} else {
		result.Snapshot, err = r.await(ctx, watching, next.after.snapshot(), command.Wait)
	}
	return result, err
}

// job is one entry of a queue: a command, an event, a call's answer, or a look
// at a subject whose time has come.
type job[S any] struct {
	Command
	event *events.Event
	// answers is the number of the call that Data answers or, without Data, whose lease is renewed.
	answers int64
	// due is the row of saga_due that asked for this look.
	due time.Time
	// caller is the span that submitted the command, while tracing is on.
	caller trace.Span

	abandoned <-chan struct{}
	// settled is called, by the goroutine that applies jobs, once the verdict stands. It must not block.
	settled func()
	verdict[S]
}

// verdict is what became of a job. It counts only once the job is settled.
type verdict[S any] struct {
	err error
	// duplicate says that the event's id, or the command's key, was not new.
	duplicate bool
	ignored   string
	replayOf  string
	after     *instance[S]
}

// run queues next and waits for its verdict.
func (r *Runtime[S]) run(ctx context.Context, next *job[S]) error {
	if err := r.runAll(ctx, next); err != nil {
		return err
	}
	return next.err
}

// runAll queues jobs, and returns nil once each has its verdict.
func (r *Runtime[S]) runAll(ctx context.Context, jobs ...*job[S]) error {
	if len(jobs) == 0 {
		return nil
	}
	left, done := len(jobs), make(chan struct{})
	settled := func() {
		if left--; left == 0 {
			close(done)
		}
	}
	for _, next := range jobs {
		next.settled = settled
		if err := r.enqueue(ctx, next); err != nil {
			return err
		}
	}
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-r.stopped:
		return ErrUnavailable
	}
}

func (r *Runtime[S]) enqueue(ctx context.Context, next *job[S]) error {
	if !isClosed(r.started) {
		return ErrUnavailable
	}
	next.abandoned = ctx.Done()
	queue := r.underWay
	if next.Fresh {
		queue = r.fresh
	}
	select {
	case queue <- next:
		return nil
	default:
		if next.Fresh {
			return ErrBusy
		}
	}
	select {
	case queue <- next:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-r.stopped:
		return ErrUnavailable
	}
}
