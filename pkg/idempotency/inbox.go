// Package idempotency makes work happen once, by recording it in the same
// PostgreSQL transaction as its effects.
//
// [Claim] is the inbox of a message consumer. [Use] is the Idempotency-Key of an
// HTTP API. Create the tables with [Schema].
package idempotency

import (
	"context"
	_ "embed"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/backstep/backstep/internal/setsql"
)

// Schema creates the tables, and is safe to run again. Put it in a migration.
//
//go:embed schema.sql
var Schema string

// Claim records ids as seen by consumer and returns those that are new, each once.
//
// The record commits or rolls back with tx. Work done in tx for a returned id
// therefore takes effect once, however late a duplicate arrives, unless [Trim]
// has removed the record. Work outside tx, such as a call to another system, is
// not covered and needs its own key.
func Claim(ctx context.Context, tx pgx.Tx, consumer string, ids []string) ([]string, error) {
	var batch pgx.Batch
	var fresh []string
	QueueClaim(&batch, consumer, ids, func(id string) { fresh = append(fresh, id) })
	if err := tx.SendBatch(ctx, &batch).Close(); err != nil {
		return nil, fmt.Errorf("idempotency: claim: %w", err)
	}
	return fresh, nil
}

// QueueClaim is [Claim] as one statement of batch, to save a round trip. When
// the batch runs, it calls fresh for each id that is new.
func QueueClaim(batch *pgx.Batch, consumer string, ids []string, fresh func(id string)) {
	if len(ids) == 0 {
		return
	}
	// Inserting in order keeps two claims of the same ids from deadlocking.
	batch.Queue(`
		INSERT INTO inbox (id, consumer) SELECT id, $1 FROM unnest($2::text[]) id ORDER BY id COLLATE "C"
		ON CONFLICT DO NOTHING RETURNING id`, consumer, ids).Query(func(rows pgx.Rows) error {
		var id string
		_, err := pgx.ForEachRow(rows, []any{&id}, func() error { fresh(id); return nil })
		return err
	})
}

// QueueClaimNew is [QueueClaim] for ids that are expected to be new. If one is not,
// the batch fails with a unique violation. So the work can go in the same batch,
// and needs a second attempt, with QueueClaim, only after that failure.
func QueueClaimNew(batch *pgx.Batch, consumer string, ids []string) {
	claimNew.Queue(batch, len(ids), slices.Sorted(slices.Values(ids)), consumer)
}

var claimNew = setsql.New(`INSERT INTO inbox (id, consumer) SELECT id, $2 FROM ROWS new (id)`, "text")

// Trim forgets the ids that consumer claimed more than age ago, and returns how
// many. A duplicate of one is then new again, so trim only if the consumer's own
// state makes that harmless. It reads the whole inbox: call it seldom.
func Trim(ctx context.Context, db *pgxpool.Pool, consumer string, age time.Duration) (int64, error) {
	tag, err := db.Exec(ctx, `DELETE FROM inbox WHERE consumer = $1 AND claimed_at < now() - $2::interval`, consumer, age)
	if err != nil {
		return 0, fmt.Errorf("idempotency: trim: %w", err)
	}
	return tag.RowsAffected(), nil
}
