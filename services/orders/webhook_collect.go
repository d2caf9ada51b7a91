package orders

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/backstep/backstep/pkg/events"
	"github.com/backstep/backstep/pkg/events/shop"
	"github.com/backstep/backstep/pkg/saga"
)

// webhookMemory is how old an event may be and still be sent, and so how long its row is kept.
const webhookMemory = 30 * 24 * time.Hour

// announced are the events that the shop hears of.
var announced = []events.Data{
	shop.OrderConfirmed{}, shop.OrderShipped{}, shop.OrderFailed{}, shop.OrderCancelled{}, shop.OrderAwaitingCustomer{}, saga.CaseOpened{},
}

// readAnnounced returns no data for a record that the shop does not hear of.
// One that is unreadable is a dead letter of the services that needed it.
func readAnnounced(record []byte) (events.Event, events.Data) {
	event, _ := events.Decode(record)
	i := slices.IndexFunc(announced, func(like events.Data) bool { return like.EventType() == event.Type })
	if i < 0 {
		return event, nil
	}
	data, _ := event.As(announced[i])
	return event, data
}

// collected is a record that is acked once it is stored.
type collected struct {
	event  events.Event
	record *message.Message
}

// collect turns the three topics into rows of the table webhooks, until ctx ends.
func (w *webhooks) collect(ctx context.Context, since time.Time) {
	found := make(chan collected, 512)
	var reading sync.WaitGroup
	defer reading.Wait()
	for _, topic := range shop.Topics(w.kafka.Prefix) {
		records, err := w.subscriber.Subscribe(ctx, topic)
		if err != nil {
			w.host.Logger.Error("webhooks cannot read a topic", "topic", topic, "error", err)
			continue
		}
		reading.Go(func() {
			for record := range records {
				event, data := readAnnounced(record.Payload)
				if data == nil || event.Time.Before(since) {
					record.Ack()
					continue
				}
				select {
				case found <- collected{event, record}:
				case <-ctx.Done():
				}
			}
		})
	}
	for {
		select {
		case <-ctx.Done():
			return
		case first := <-found:
			batch := []collected{first}
			for range len(found) {
				batch = append(batch, <-found)
			}
			w.persist(ctx, func() error { return w.store(ctx, batch) })
		}
	}
}

func (w *webhooks) store(ctx context.Context, batch []collected) error {
	ids, subjects := make([]string, len(batch)), make([]string, len(batch))
	times, records := make([]time.Time, len(batch)), make([][]byte, len(batch))
	for i, each := range batch {
		// An event's id has full stops, which the specification forbids in a webhook's.
		digest := sha256.Sum256([]byte(each.event.Source + " " + each.event.ID))
		ids[i], subjects[i] = "msg_"+hex.EncodeToString(digest[:16]), each.event.Subject
		times[i], records[i] = each.event.Time, each.record.Payload
	}
	ctx, cancel := context.WithTimeout(ctx, webhookTimeout)
	defer cancel()
	if _, err := w.db.Exec(ctx, `INSERT INTO webhooks (id, subject, happened_at, record, due_at)
		SELECT *, now() FROM unnest($1::text[], $2::text[], $3::timestamptz[], $4::bytea[]) new (id, subject, happened_at, record)
		WHERE happened_at >= (SELECT since FROM webhook_horizon) ORDER BY id ON CONFLICT DO NOTHING`, ids, subjects, times, records); err != nil {
		return err
	}
	for _, each := range batch {
		each.record.Ack()
	}
	w.stored.Ring()
	return nil
}

// moveHorizon returns the time of the oldest event that may be sent. The first start with webhooks on sets it.
func (w *webhooks) moveHorizon(ctx context.Context) (since time.Time, err error) {
	err = w.db.QueryRow(ctx, `INSERT INTO webhook_horizon AS old (since) VALUES ($1)
		ON CONFLICT (single) DO UPDATE SET since = greatest(old.since, now() - $2::interval) RETURNING since`,
		w.startedAt, webhookMemory).Scan(&since)
	return since, err
}

// tidy removes finished rows from well behind the horizon. It also opens the
// case for any webhook that was given up just before a crash or a decision.
func (w *webhooks) tidy(ctx context.Context) {
	for w.persist(ctx, func() error {
		since, err := w.moveHorizon(ctx)
		for removed := int64(1); err == nil && removed > 0; {
			removed, err = w.removeBefore(ctx, since.Add(-time.Hour))
		}
		if err != nil {
			return err
		}
		return w.reportGivenUp(ctx)
	}) {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Minute):
		}
	}
}

func (w *webhooks) removeBefore(ctx context.Context, horizon time.Time) (int64, error) {
	removed, err := w.db.Exec(ctx, `DELETE FROM webhooks WHERE id IN (
		SELECT id FROM webhooks WHERE happened_at < $1 AND record IS NULL LIMIT 5000 FOR UPDATE SKIP LOCKED)`, horizon)
	return removed.RowsAffected(), err
}
