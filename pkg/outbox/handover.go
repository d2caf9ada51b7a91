package outbox

import "github.com/jackc/pgx/v5"

// handovers bounds the committed rows that wait in memory. The relay reads any others.
const handovers = 4

// frontier says which row may be published without a read: the one with the next
// id, since nothing can be waiting ahead of it.
type frontier struct {
	// settled is an id up to which each is published, or will never commit.
	settled int64
	// doubted is that of a row that was handed over beyond settled.
	doubted int64
	// highestRead is the highest that a read has found.
	highestRead int64
}

func (f *frontier) advance(published []int64) {
	for _, id := range published {
		if id == f.settled+1 {
			f.settled = id
		}
	}
}

// queueSettling goes before a read, and closes the gaps that rollbacks leave among the
// ids. A writer locks the table before it draws one. So if none holds that lock now,
// the read finds every row up to doubted that will ever commit. Call settle if it was whole.
func (f *frontier) queueSettling(batch *pgx.Batch) (settle func()) {
	var writing bool
	if f.doubted <= f.settled {
		return func() {}
	}
	batch.Queue(`SELECT EXISTS (SELECT FROM pg_locks WHERE relation = 'outbox'::regclass AND mode = 'RowExclusiveLock'
		AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))`).
		QueryRow(func(row pgx.Row) error { return row.Scan(&writing) })
	return func() {
		if !writing {
			f.settled = f.doubted
		}
		f.doubted = 0
	}
}

// Queue is the function [Queue], for a program that commits one transaction at a
// time beside this relay. Call committed after the commit, in place of
// [Relay.Wake]. If nothing is waiting ahead of the messages, the relay then
// publishes them without reading them back. Do not change their payloads.
func (r *Relay) Queue(batch *pgx.Batch, messages ...Message) (committed func(), err error) {
	parcels, err := pack(messages)
	if err != nil || len(parcels) == 0 {
		return func() {}, err
	}
	if len(parcels) > 1 {
		for _, p := range parcels {
			batch.Queue(insert, p.columns()...)
		}
		return r.Wake, nil
	}
	handed := parcels[0]
	batch.Queue(insert+` RETURNING id`, handed.columns()...).QueryRow(func(row pgx.Row) error { return row.Scan(&handed.id) })
	return func() {
		select {
		case r.handed <- handed:
		default:
			r.Wake()
		}
	}, nil
}

// accept returns first and the rows handed over behind it as runs, or false if the outbox must be read instead.
func (r *Relay) accept(first *parcel) (runs []*run, ok bool) {
	waiting := []*parcel{first}
	for range len(r.handed) {
		waiting = append(waiting, <-r.handed)
	}
	for n, next := range waiting {
		// A row that a read may have found is left to the reads, or it could be published twice.
		if next.id != r.frontier.settled+1+int64(n) || next.id <= r.frontier.highestRead {
			r.frontier.doubted = waiting[len(waiting)-1].id
			return nil, false
		}
		var err error
		if runs, err = r.unpack(runs, next); err != nil {
			return nil, false
		}
	}
	return runs, true
}
