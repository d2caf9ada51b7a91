package outbox

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/goccy/go-json"
	"github.com/jackc/pgx/v5"
)

// run is one pass's messages for one topic.
type run struct {
	topic    string
	ids      []int64
	bytes    int
	messages []*message.Message
}

// byIndex keeps a plan that was made while the table was empty from scanning it once it is full.
const byIndex = `set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
	set_config('plan_cache_mode', 'force_generic_plan', true)`

func (r *Relay) timeToDelete() bool {
	return len(r.published) >= deleteRows || len(r.published) > 0 && (time.Now().After(r.deleteAt) || r.unvacuumed >= vacuumBytes)
}

// exchange deletes what is published, if it is time, and reads what is next, in one round trip.
// more says that the read may have left rows behind.
func (r *Relay) exchange(ctx context.Context) (runs []*run, more bool, err error) {
	var batch pgx.Batch
	deleting := r.timeToDelete()
	skipped := append([]int64{}, r.published...)
	if deleting {
		skipped = skipped[:0]
		// A delete that a crash takes back only publishes again, so it need not wait for the disk.
		batch.Queue(`BEGIN`)
		batch.Queue(`SELECT set_config('synchronous_commit', 'off', true), ` + byIndex)
		batch.Queue(`DELETE FROM outbox WHERE id = ANY($1)`, r.published)
		batch.Queue(`COMMIT`)
	}
	settle := r.frontier.queueSettling(&batch)
	batch.Queue(`SELECT ` + byIndex)
	batch.Queue(`
		SELECT id, bytes, topic, keys, uuids, headers, payloads FROM (
			SELECT *, sum(bytes) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) AS total
			FROM outbox WHERE id <> ALL($1) ORDER BY id LIMIT `+strconv.Itoa(passRows)+`) oldest
		WHERE total <= `+strconv.Itoa(passBytes), skipped).Query(func(rows pgx.Rows) (err error) {
		runs, err = r.read(rows)
		return err
	})
	if err := r.config.DB.SendBatch(ctx, &batch).Close(); err != nil {
		return nil, false, err
	}
	if deleting {
		r.published = nil
		if r.unvacuumed >= vacuumBytes {
			r.unvacuumed = 0
			r.vacuum.Ring()
		}
	}
	rows, bytes := 0, 0
	for _, run := range runs {
		rows, bytes = rows+len(run.ids), bytes+run.bytes
	}
	if more = rows == passRows || bytes > passBytes/2; !more { // No row is half of passBytes.
		settle()
	}
	return runs, more, nil
}

func (r *Relay) read(rows pgx.Rows) (runs []*run, err error) {
	var p parcel
	_, err = pgx.ForEachRow(rows, []any{&p.id, &p.bytes, &p.topic, &p.keys, &p.uuids, &p.headers, &p.payloads}, func() (err error) {
		r.frontier.highestRead = max(r.frontier.highestRead, p.id)
		runs, err = r.unpack(runs, &p)
		return err
	})
	return runs, err
}

// unpack adds p's messages to the run for its topic.
func (r *Relay) unpack(runs []*run, p *parcel) ([]*run, error) {
	at := slices.IndexFunc(runs, func(other *run) bool { return other.topic == p.topic })
	if at < 0 {
		at, runs = len(runs), append(runs, &run{topic: p.topic})
	}
	to := runs[at]
	to.ids, to.bytes = append(to.ids, p.id), to.bytes+p.bytes
	for i, payload := range p.payloads {
		next := message.NewMessage(p.uuids[i], payload)
		if next.UUID == "" {
			next.UUID = strconv.FormatInt(p.id, 10) + "." + strconv.Itoa(i)
		}
		maps.Copy(next.Metadata, r.config.Headers)
		if p.headers[i] != "" {
			if err := json.Unmarshal([]byte(p.headers[i]), &next.Metadata); err != nil {
				return nil, fmt.Errorf("the headers in row %d: %w", p.id, err)
			}
		}
		next.Metadata[KeyMetadata] = p.keys[i]
		to.messages = append(to.messages, next)
	}
	return runs, nil
}
