package saga

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/backstep/backstep/pkg/events"
	"github.com/backstep/backstep/pkg/kafka"
)

// KindDeadLetter is the kind of case for a record that cannot be read or applied.
const KindDeadLetter = "dead_letter"

// The actions of the cases that the runtime opens.
const (
	// ActionRedrive applies a dead letter again.
	ActionRedrive = "redrive"
	// ActionDiscard gives a dead letter up.
	ActionDiscard = "discard"
	// ActionRetry closes a reported case and lets its cause open a new one.
	ActionRetry = "retry"
)

// consume feeds the topics that the table hears to the queue, until ctx ends.
func (r *Runtime[S]) consume(ctx context.Context) error {
	if len(r.service.Table.Hears) == 0 {
		<-ctx.Done()
		return r.config.Subscriber.Close()
	}
	// The router would log each nack. The queue has logged the cause once for the whole batch.
	router, err := message.NewRouter(message.RouterConfig{CloseTimeout: 3 * batchTimeout}, watermill.NopLogger{})
	if err != nil {
		return err
	}
	// A record in hand is finished even during a shutdown, which is not its fault.
	handling := context.WithoutCancel(ctx)
	for _, source := range r.service.Table.Hears {
		topic, heard := source.Topic(r.config.Prefix), r.service.Table.Heard(source)
		router.AddConsumerHandler(topic, topic, r.config.Subscriber, func(delivery *message.Message) error {
			growStack()
			return r.handle(handling, topic, heard, kafka.Values(delivery))
		})
	}
	return errors.Join(router.Run(ctx), r.config.Subscriber.Close())
}

// handle returns nil once the records need no more attempts. Only a record that
// can never succeed becomes a dead letter; an outage returns an error.
func (r *Runtime[S]) handle(ctx context.Context, topic string, heard []events.Data, records [][]byte) error {
	jobs, err := r.receive(ctx, heard, records...)
	if err != nil {
		return err
	}
	for i := range jobs {
		err := jobs[i].err
		if isHopeless(err) {
			err = r.keepDeadLetter(ctx, topic, jobs[i].Subject, records[i], err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func isHopeless(err error) bool {
	return errors.Is(err, events.ErrUnreadable) || errors.Is(err, errCannotApply)
}

func (r *Runtime[S]) keepDeadLetter(ctx context.Context, topic, subject string, record []byte, err error) error {
	digest := sha256.Sum256(record)
	err = r.report(ctx, Case{
		Key: "record " + hex.EncodeToString(digest[:]), Subject: subject, Topic: topic, Record: record, Attempts: 1, LastError: err.Error(),
		Problem: Problem{
			Kind: KindDeadLetter, Actions: []string{ActionRedrive, ActionDiscard}, Cause: "a record on " + topic + " was set aside: " + err.Error(),
		},
	})
	if err == nil {
		r.counters.deadLetters.Add(1)
	}
	return err
}

// receive applies records, and returns a job with the verdict on each.
func (r *Runtime[S]) receive(ctx context.Context, heard []events.Data, records ...[]byte) ([]job[S], error) {
	jobs, envelopes := make([]job[S], len(records)), make([]events.Event, len(records))
	queued := make([]*job[S], 0, len(records))
	for i, record := range records {
		next := &jobs[i]
		envelopes[i], next.Data, next.err = read(heard, record)
		next.Subject, next.event = envelopes[i].Subject, &envelopes[i]
		if next.Data != nil {
			queued = append(queued, next)
		}
	}
	if err := r.runAll(ctx, queued...); err != nil {
		return nil, err
	}
	for i := range jobs {
		switch done := &jobs[i]; {
		case done.err != nil:
		case done.Data == nil:
			r.counters.skipped.Add(1)
		case done.duplicate:
			r.counters.duplicates.Add(1)
		case done.ignored != "":
			r.counters.ignored.Add(1)
		default:
			r.counters.applied.Add(1)
		}
	}
	return jobs, nil
}

// read decodes a record. The data is nil if its type is not among those heard.
func read(heard []events.Data, record []byte) (events.Event, events.Data, error) {
	event, err := events.Decode(record)
	if err != nil {
		return event, nil, err
	}
	i := slices.IndexFunc(heard, func(like events.Data) bool { return like.EventType() == event.Type })
	if i < 0 {
		return event, nil, nil
	}
	data, err := event.As(heard[i])
	return event, data, err
}

// decideDeadLetter redrives or discards. A redrive is safe to repeat because of the inbox.
func (r *Runtime[S]) decideDeadLetter(ctx context.Context, letter Case, action string) error {
	var heard []events.Data
	for _, source := range r.service.Table.Hears {
		if source.Topic(r.config.Prefix) == letter.Topic {
			heard = r.service.Table.Heard(source)
		}
	}
	if action == ActionDiscard {
		return r.mayDiscard(ctx, heard, letter)
	}
	jobs, err := r.receive(ctx, heard, letter.Record)
	if err != nil {
		return err
	}
	cause := jobs[0].err
	if !isHopeless(cause) {
		return cause
	}
	if _, err := r.config.DB.Exec(ctx, `UPDATE saga_cases SET attempts = attempts + 1, last_error = $2 WHERE id = $1`,
		letter.ID, printable(cause.Error())); err != nil {
		return err
	}
	return refusal{fmt.Errorf("the record still fails, and the case stays open: %w", cause)}
}

func (r *Runtime[S]) mayDiscard(ctx context.Context, heard []events.Data, letter Case) error {
	if _, data, _ := read(heard, letter.Record); data == nil { // An unreadable record has no data.
		return nil
	}
	switch _, err := r.Get(ctx, letter.Subject); {
	case errors.Is(err, ErrNotFound):
		return nil
	case err == nil || errors.Is(err, errCannotApply):
		return refusal{fmt.Errorf("this is a readable event of %s, which may depend on it; fix the cause and redrive it", letter.Subject)}
	default:
		return err
	}
}
