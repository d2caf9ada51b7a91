// Package outbox publishes messages if, and only if, the PostgreSQL transaction
// that wrote them commits.
//
// [Append] stores messages in the caller's transaction, and a [Relay] hands them
// to a Watermill publisher. Every committed message is published at least once.
// Messages with one key are first published in the order of their commits, if
// the transactions that wrote them did not overlap, or held the same row lock.
// A crash can publish a message again, so consumers need an inbox or a guard of
// their own.
//
// Create the tables with [Schema].
package outbox

import (
	"context"
	_ "embed"
	"errors"
	"fmt"

	"github.com/goccy/go-json"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// Schema creates the tables, and is safe to run again. Put it in a migration.
//
//go:embed schema.sql
var Schema string

// MaxBytes is the most that one message's fields may add up to. Kafka refuses
// about 1 MB by default, and one refused message would block all behind it.
const MaxBytes = 900_000

// ErrInvalid marks a message that could never be published.
var ErrInvalid = errors.New("outbox: invalid message")

// Message is one record to publish.
type Message struct {
	Topic string
	// Key picks the partition. The publisher gets it as the metadata [KeyMetadata].
	Key     string
	Payload []byte
	// ID is the Watermill UUID. If it is empty, one is made from the row's number, which
	// is the same each time that the message is published.
	ID string
	// Headers become Watermill metadata.
	Headers map[string]string
}

// Append stores messages in tx. They are published after tx commits, and never
// if it rolls back.
func Append(ctx context.Context, tx pgx.Tx, messages ...Message) error {
	parcels, err := pack(messages)
	for _, p := range parcels {
		if _, err := tx.Exec(ctx, insert, p.columns()...); err != nil {
			return fmt.Errorf("outbox: append: %w", err)
		}
	}
	return err
}

// Queue is [Append] as part of batch, to save a round trip. After an error, batch is as it was.
func Queue(batch *pgx.Batch, messages ...Message) error {
	parcels, err := pack(messages)
	for _, p := range parcels {
		batch.Queue(insert, p.columns()...)
	}
	return err
}

func pack(messages []Message) (parcels []*parcel, err error) {
	for _, m := range messages {
		var headers []byte
		if len(m.Headers) > 0 {
			headers, _ = json.Marshal(m.Headers) // A map of strings always encodes.
		}
		size := len(m.Key) + len(m.ID) + len(m.Payload) + len(headers)
		if m.Topic == "" {
			return nil, fmt.Errorf("%w: it has no topic", ErrInvalid)
		}
		if size > MaxBytes {
			return nil, fmt.Errorf("%w: it has %d bytes, and the limit is %d; store the bulk elsewhere and send its name",
				ErrInvalid, size, MaxBytes)
		}
		if n := len(parcels); n == 0 || parcels[n-1].topic != m.Topic || parcels[n-1].bytes > MaxBytes {
			parcels = append(parcels, &parcel{topic: m.Topic})
		}
		p := parcels[len(parcels)-1]
		p.bytes += size + messageCost
		p.keys, p.uuids = append(p.keys, m.Key), append(p.uuids, m.ID)
		p.headers, p.payloads = append(p.headers, string(headers)), append(p.payloads, m.Payload)
	}
	return parcels, nil
}

// messageCost stands for the memory that a message takes beyond its bytes.
const messageCost = 512

// parcel is one row: consecutive messages for one topic. Writing, reading and
// deleting a row costs much the same for one message as for a hundred.
type parcel struct {
	id                   int64
	bytes                int
	topic                string
	keys, uuids, headers []string
	payloads             pgtype.FlatArray[[]byte]
}

const insert = `INSERT INTO outbox (bytes, topic, keys, uuids, headers, payloads) VALUES ($1, $2, $3, $4, $5, $6)`

func (p *parcel) columns() []any {
	return []any{p.bytes, p.topic, p.keys, p.uuids, p.headers, p.payloads}
}
