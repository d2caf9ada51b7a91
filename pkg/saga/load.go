package saga

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/backstep/backstep/pkg/idempotency"
)

// gather gives each subject an instance, and returns what the jobs must claim.
func (tx *transaction[S]) gather() (eventIDs []string, keys []idempotency.Key) {
	for _, j := range tx.jobs {
		if j.event != nil {
			eventIDs = append(eventIDs, j.event.ID)
		}
		if j.Key != "" {
			keys = append(keys, idempotency.Key{Value: j.Key, Fingerprint: j.Fingerprint, Resource: j.Subject})
		}
		i := tx.instances[j.Subject]
		if i == nil {
			i = &instance[S]{subject: j.Subject}
			i.Phase = tx.service.Table.Start
			tx.instances[j.Subject], tx.order = i, append(tx.order, i)
		}
		j.verdict = verdict[S]{after: i}
	}
	tx.freshEvents = make(map[string]bool, len(eventIDs))
	return eventIDs, keys
}

// load claims the jobs' event ids and keys, and locks and reads their subjects.
func (tx *transaction[S]) load(ctx context.Context, conn *pgx.Conn) error {
	var batch pgx.Batch
	batch.Queue("BEGIN")
	eventIDs, keys := tx.gather()
	idempotency.QueueClaim(&batch, tx.name, eventIDs, func(id string) { tx.freshEvents[id] = true })
	tx.usages = idempotency.QueueUse(&batch, keys)
	subjects := make([]string, len(tx.order))
	for n, i := range tx.order {
		subjects[n] = i.subject
	}
	batch.Queue(`SELECT subject, xmin, label, journal, state FROM saga_states WHERE subject = ANY($1) ORDER BY subject FOR UPDATE`,
		subjects).Query(func(rows pgx.Rows) error {
		var subject, state pgtype.DriverBytes
		var found row
		var size int
		_, err := pgx.ForEachRow(rows, []any{&subject, &found.writer, &found.label, &found.page, &state}, func() error {
			if size += len(state); size > maxBatchBytes && len(subjects) > 1 {
				return nil
			}
			loaded := tx.instances[string(subject)]
			loaded.row = found
			return loaded.decode(loaded.subject, state)
		})
		if err == nil && size > maxBatchBytes && len(subjects) > 1 {
			return splitError(size/maxBatchBytes + 1)
		}
		return err
	})
	return conn.SendBatch(ctx, &batch).Close()
}
