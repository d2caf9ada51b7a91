package main

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	wm "github.com/ThreeDotsLabs/watermill"
	wmsql "github.com/ThreeDotsLabs/watermill-sql/v4/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/components/forwarder"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/goccy/go-json"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	kafkago "github.com/segmentio/kafka-go"

	"github.com/backstep/backstep/internal/api"
	"github.com/backstep/backstep/pkg/kafka"
	"github.com/backstep/backstep/pkg/outbox"
)

const outboxTopic = "invoices"

// relay is an outbox, seen from the program that writes to it.
type relay struct {
	append    func(ctx context.Context, tx pgx.Tx, key string, payload []byte) error
	queue     func(batch *pgx.Batch, key string, payload []byte) error
	committed func()
	run       func(context.Context) error
}

// startOutbox runs an outbox in this process. An "order" is one transaction that
// writes one row and one message, and it rests when the broker has the message.
// Both outboxes publish through pkg/kafka.
func (b *bench) startOutbox(ctx context.Context, y *system) error {
	y.processes[os.Getpid()] = "engine"
	databases, stopPostgres, err := startDatabases(ctx, y.dir)
	if err != nil {
		return err
	}
	y.onStop(stopPostgres)
	db, err := pgxpool.New(ctx, fmt.Sprintf("%s&pool_max_conns=%d", databases.OrdersDatabaseURL, b.Connections))
	if err != nil {
		return err
	}
	y.onStop(func() error { db.Close(); return nil })
	// The relay has connections of its own, so that it never queues behind the writers.
	relayDB, err := pgxpool.New(ctx, databases.OrdersDatabaseURL)
	if err != nil {
		return err
	}
	y.onStop(func() error { relayDB.Close(); return nil })
	if _, err := db.Exec(ctx, `CREATE TABLE invoices (id text PRIMARY KEY)`); err != nil {
		return err
	}
	broker, err := y.host(ctx, "broker", "host-broker")
	if err != nil {
		return err
	}
	cluster := kafka.Cluster{Brokers: []string{broker.KafkaBrokers}}
	if err := kafka.EnsureTopics(ctx, cluster, 1, 1, outboxTopic); err != nil {
		return err
	}
	publisher := &watchedPublisher{}
	if publisher.Publisher, err = kafka.NewPublisher(kafka.PublisherConfig{Cluster: cluster}); err != nil {
		return err
	}
	y.onStop(publisher.Close)

	newRelay := ourRelay
	if y.setup.engine == watermill {
		newRelay = watermillRelay
	}
	r, err := newRelay(ctx, relayDB, publisher)
	if err != nil {
		return err
	}
	running, stop := context.WithCancel(ctx)
	stopped := make(chan error, 1)
	go func() { stopped <- r.run(running) }()
	y.onStop(func() error { stop(); return <-stopped })

	write := r.writeStepByStep
	if y.setup.shape == pipelined {
		write = r.writeAtOnce
	}
	y.target = func(ctx context.Context, key string, order api.OrderRequest) (api.OrderStatus, error) {
		payload, err := json.Marshal(order)
		if err != nil {
			return "", err
		}
		published := make(chan struct{})
		publisher.awaited.Store(key, published)
		if err := write(ctx, db, key, payload); err != nil {
			return "", err
		}
		r.committed()
		return api.Confirmed, await(ctx, published)
	}
	y.audit = func(ctx context.Context, sent int64) error { return auditTopic(ctx, cluster, sent) }
	return nil
}

const insertInvoice = `INSERT INTO invoices VALUES ($1)`

func (r relay) writeStepByStep(ctx context.Context, db *pgxpool.Pool, key string, payload []byte) error {
	return pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, insertInvoice, key); err != nil {
			return err
		}
		return r.append(ctx, tx, key, payload)
	})
}

func (r relay) writeAtOnce(ctx context.Context, db *pgxpool.Pool, key string, payload []byte) error {
	var batch pgx.Batch
	batch.Queue(insertInvoice, key)
	if err := r.queue(&batch, key, payload); err != nil {
		return err
	}
	return db.SendBatch(ctx, &batch).Close()
}

func await(ctx context.Context, published <-chan struct{}) error {
	select {
	case <-published:
		return nil
	case <-time.After(time.Minute):
		return errors.New("a message was not published within a minute")
	case <-ctx.Done():
		return ctx.Err()
	}
}

// watchedPublisher says when the broker has acknowledged each key.
type watchedPublisher struct {
	message.Publisher
	awaited sync.Map // of channels to close, by key
}

func (p *watchedPublisher) Publish(topic string, messages ...*message.Message) error {
	if err := p.Publisher.Publish(topic, messages...); err != nil {
		return err
	}
	for _, m := range messages {
		if published, found := p.awaited.LoadAndDelete(m.Metadata.Get(kafka.KeyMetadata)); found {
			close(published.(chan struct{}))
		}
	}
	return nil
}

func auditTopic(ctx context.Context, cluster kafka.Cluster, sent int64) error {
	client, release := cluster.Client()
	defer release()
	ends, err := client.ListOffsets(ctx, &kafkago.ListOffsetsRequest{Topics: map[string][]kafkago.OffsetRequest{outboxTopic: {kafkago.LastOffsetOf(0)}}})
	if err != nil {
		return err
	}
	if stored := ends.Topics[outboxTopic][0].LastOffset; stored < sent {
		return fmt.Errorf("%d messages were sent, but the topic has %d", sent, stored)
	}
	return nil
}

func ourRelay(ctx context.Context, db *pgxpool.Pool, publisher message.Publisher) (relay, error) {
	_, err := db.Exec(ctx, outbox.Schema)
	ours := outbox.NewRelay(outbox.RelayConfig{DB: db, Publisher: publisher})
	return relay{
		append: func(ctx context.Context, tx pgx.Tx, key string, payload []byte) error {
			return outbox.Append(ctx, tx, outbox.Message{Topic: outboxTopic, Key: key, Payload: payload})
		},
		queue: func(batch *pgx.Batch, key string, payload []byte) error {
			return outbox.Queue(batch, outbox.Message{Topic: outboxTopic, Key: key, Payload: payload})
		},
		committed: ours.Wake,
		run:       func(ctx context.Context) error { ours.Run(ctx); return nil },
	}, err
}

// watermillRelay is tuned for speed: pgx, a binary payload, ten times the
// default batch, and a poll every 5 ms in place of every second.
func watermillRelay(_ context.Context, db *pgxpool.Pool, publisher message.Publisher) (relay, error) {
	const table = "outbox"
	schema := wmsql.DefaultPostgreSQLSchema{SubscribeBatchSize: 1000, GeneratePayloadType: func(string) string { return "BYTEA" }}
	subscriber, err := wmsql.NewSubscriber(wmsql.BeginnerFromPgx(db), wmsql.SubscriberConfig{
		SchemaAdapter: schema, OffsetsAdapter: wmsql.DefaultPostgreSQLOffsetsAdapter{}, PollInterval: 5 * time.Millisecond,
	}, wm.NopLogger{})
	if err == nil {
		err = subscriber.SubscribeInitialize(table)
	}
	if err != nil {
		return relay{}, err
	}
	theirs, err := forwarder.NewForwarder(subscriber, publisher, wm.NopLogger{}, forwarder.Config{ForwarderTopic: table})
	if err != nil {
		return relay{}, err
	}
	publish := func(to wmsql.ContextExecutor, key string, payload []byte) error {
		inTransaction, err := wmsql.NewPublisher(to, wmsql.PublisherConfig{SchemaAdapter: schema}, wm.NopLogger{})
		if err != nil {
			return err
		}
		m := message.NewMessage(wm.NewUUID(), payload)
		m.Metadata.Set(kafka.KeyMetadata, key)
		return forwarder.NewPublisher(inTransaction, forwarder.PublisherConfig{ForwarderTopic: table}).Publish(outboxTopic, m)
	}
	return relay{
		append: func(_ context.Context, tx pgx.Tx, key string, payload []byte) error {
			return publish(wmsql.TxFromPgx(tx), key, payload)
		},
		queue: func(batch *pgx.Batch, key string, payload []byte) error {
			return publish(batchExecutor{batch: batch}, key, payload)
		},
		committed: func() {},
		run:       theirs.Run,
	}, nil
}

// batchExecutor lets Watermill's publisher, which only executes, share a round trip as outbox.Queue does.
type batchExecutor struct {
	wmsql.ContextExecutor
	batch *pgx.Batch
}

func (e batchExecutor) ExecContext(_ context.Context, query string, args ...any) (wmsql.Result, error) {
	e.batch.Queue(query, args...)
	return driver.ResultNoRows, nil
}
