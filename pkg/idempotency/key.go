package idempotency

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/backstep/backstep/internal/setsql"
)

// ErrKeyReused says that a key was first sent with another request.
var ErrKeyReused = errors.New("this Idempotency-Key was used for a different request; send a new key")

// Key is a client's Idempotency-Key and the request that came with it.
type Key struct {
	Value string
	// Fingerprint tells requests apart. Make it with [Fingerprint].
	Fingerprint []byte
	// Resource names what the request makes, if it is the first with this key.
	Resource string
}

// Fingerprint digests the parts of a request that must match when its key is
// sent again: usually the operation, its path and its body.
func Fingerprint(parts ...[]byte) []byte {
	digest := sha256.New()
	for _, part := range parts {
		digest.Write(binary.AppendUvarint(nil, uint64(len(part))))
		digest.Write(part)
	}
	return digest.Sum(nil)
}

// Usage is what became of one [Key].
type Usage struct {
	// First says that the request is new, and its work must be done in this transaction.
	First bool
	// Resource is that of the first request with the key.
	Resource string
	// Err is [ErrKeyReused] if the first request was a different one.
	Err error
}

// Use records key in tx, and returns the resource of the first request that had
// it, and whether this is that request.
//
// If another transaction is using the key, Use waits for it to end. A rollback
// frees the key. Keys never expire.
func Use(ctx context.Context, tx pgx.Tx, key Key) (resource string, first bool, err error) {
	var batch pgx.Batch
	usages := QueueUse(&batch, []Key{key})
	if err := tx.SendBatch(ctx, &batch).Close(); err != nil {
		return "", false, fmt.Errorf("idempotency: use a key: %w", err)
	}
	return usages[0].Resource, usages[0].First, usages[0].Err
}

// Used reports whether a request with this key has committed. It takes no lock,
// so false may be out of date at once: only [Use] decides who is first.
func Used(ctx context.Context, db *pgxpool.Pool, key string) (used bool, err error) {
	if err := db.QueryRow(ctx, `SELECT EXISTS (SELECT FROM idempotency_keys WHERE key = $1)`, key).Scan(&used); err != nil {
		return false, fmt.Errorf("idempotency: look a key up: %w", err)
	}
	return used, nil
}

// QueueUse is [Use] for many keys, as one statement of batch. The result, one
// for each key, is filled in when the batch runs. Keys may repeat.
func QueueUse(batch *pgx.Batch, keys []Key) []Usage {
	if len(keys) == 0 {
		return nil
	}
	var distinct []Key
	positions := make(map[string][]int, len(keys))
	for i, key := range keys {
		if positions[key.Value] == nil {
			distinct = append(distinct, key)
		}
		positions[key.Value] = append(positions[key.Value], i)
	}
	usages := make([]Usage, len(keys))
	queueInsert(batch, distinct, use).Query(func(rows pgx.Rows) error {
		var stored Key
		var inserted bool
		_, err := pgx.ForEachRow(rows, []any{&stored.Value, &stored.Fingerprint, &stored.Resource, &inserted}, func() error {
			for n, i := range positions[stored.Value] {
				usages[i] = Usage{First: inserted && n == 0, Resource: stored.Resource}
				if !bytes.Equal(keys[i].Fingerprint, stored.Fingerprint) {
					usages[i] = Usage{Err: ErrKeyReused}
				}
			}
			return nil
		})
		return err
	})
	return usages
}

// QueueUseNew is [QueueUse] for keys that are expected to be new, as [QueueClaimNew] is
// for ids. Its result is ready at once, and holds if the batch does not fail.
func QueueUseNew(batch *pgx.Batch, keys []Key) []Usage {
	if len(keys) == 0 {
		return nil
	}
	usages := make([]Usage, len(keys))
	for i, key := range keys {
		usages[i] = Usage{First: true, Resource: key.Resource}
	}
	queueInsert(batch, slices.Clone(keys), useNew)
	return usages
}

const insertKeys = `INSERT INTO idempotency_keys AS stored SELECT * FROM ROWS new`

var (
	useNew = setsql.New(insertKeys, "text", "bytea", "text")
	// The idle update returns a row that another transaction committed after this
	// statement began, which a SELECT would miss. Only an inserted row has no xmax.
	use = setsql.New(insertKeys+` ON CONFLICT (key) DO UPDATE SET resource = stored.resource
		RETURNING key, fingerprint, resource, xmax = 0`, "text", "bytea", "text")
)

// queueInsert sorts keys, which keeps two transactions with the same ones from deadlocking.
func queueInsert(batch *pgx.Batch, keys []Key, insert setsql.Statement) *pgx.QueuedQuery {
	slices.SortFunc(keys, func(a, b Key) int { return strings.Compare(a.Value, b.Value) })
	values, fingerprints, resources := make([]string, len(keys)), make([][]byte, len(keys)), make([]string, len(keys))
	for i, key := range keys {
		values[i], fingerprints[i], resources[i] = key.Value, key.Fingerprint, key.Resource
	}
	return insert.Queue(batch, len(keys), values, fingerprints, resources)
}

// QueueFree gives up keys that this transaction was the first to use, when their
// requests were refused but the transaction goes on.
func QueueFree(batch *pgx.Batch, values []string) {
	if len(values) > 0 {
		batch.Queue(`DELETE FROM idempotency_keys WHERE key = ANY($1)`, values)
	}
}
