package saga

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/backstep/backstep/pkg/idempotency"
	"github.com/backstep/backstep/pkg/outbox"
)

// writes is what a transaction has to store, column by column: each kind goes
// in one statement, however many rows it has.
type writes struct {
	inserted, updated stateRows
	journal           struct {
		subjects []string
		entries  lines
		previous []int64
		// page and writer are known after the commit.
		page   int64
		writer uint32
	}
	oldDue, newDue dueRows
	// soon says that some of newDue cannot wait for the next poll.
	soon           bool
	counts         map[string]int64
	messages       []outbox.Message
	opened, closed []Case
	freedKeys      []string
	// handOver gives messages to the relay.
	handOver func()
}

type stateRows struct {
	subjects       []string
	writers        []uint32
	labels, listed []string
	states         lines
	pages          []int64
}

type dueRows struct {
	times    []time.Time
	subjects []string
}

func (d *dueRows) add(at time.Time, subject string) {
	d.times, d.subjects = append(d.times, at), append(d.subjects, subject)
}

// save queues every write of the transaction.
func (tx *transaction[S]) save(batch *pgx.Batch, saveShared func(*pgx.Batch)) (err error) {
	if page := &tx.journal; len(page.subjects) > 0 {
		batch.Queue(`INSERT INTO saga_journal VALUES (nextval('saga_journal_page'), $1, $2, $3) RETURNING page, xmin`,
			page.subjects, page.previous, page.entries.text()).QueryRow(func(row pgx.Row) error { return row.Scan(&page.page, &page.writer) })
	}
	if err := tx.saveStates(batch); err != nil {
		return err
	}
	if saveShared != nil {
		saveShared(batch)
	}
	deleteDue.Queue(batch, len(tx.oldDue.times), tx.oldDue.times, tx.oldDue.subjects)
	insertDue.Queue(batch, len(tx.newDue.times), tx.newDue.times, tx.newDue.subjects)
	for _, opened := range tx.opened {
		queueOpen(batch, opened)
	}
	for _, closed := range tx.closed {
		queueClose(batch, closed)
	}
	idempotency.QueueFree(batch, tx.freedKeys)
	tx.handOver, err = tx.relay.Queue(batch, tx.messages...)
	tx.saveCounts(batch)
	return err
}

// saveStates writes the subjects that changed. A guess writes the others too, since the write is its check.
func (tx *transaction[S]) saveStates(batch *pgx.Batch) error {
	for _, i := range tx.order {
		if i.changed || i.looked {
			tx.claimCall(i)
			tx.reschedule(i)
		}
	}
	// A guess takes its locks as it writes, and must do so in the order of a load.
	slices.SortFunc(tx.order, func(a, b *instance[S]) int { return strings.Compare(a.subject, b.subject) })
	for _, i := range tx.order {
		if tx.guessing && !i.checkable() {
			return errCannotGuess
		}
		if i.changed || tx.guessing {
			if err := tx.store(i); err != nil {
				return err
			}
		}
	}
	old, fresh := &tx.updated, &tx.inserted
	updateStates.Queue(batch, len(old.pages), old.pages, old.subjects, old.labels, old.listed, old.states.text(), old.writers)
	insertStates.Queue(batch, len(fresh.pages), fresh.pages, fresh.subjects, fresh.labels, fresh.listed, fresh.states.text())
	return nil
}

func (tx *transaction[S]) store(i *instance[S]) error {
	var label, listed string
	if tx.service.Label != nil {
		label = tx.service.Label(&i.State)
	}
	if !slices.Contains(tx.service.Passing, label) {
		listed = label
	}
	if label != i.label && !tx.service.Uncounted {
		if tx.counts == nil {
			tx.counts = map[string]int64{}
		}
		tx.counts[i.label]--
		tx.counts[label]++
	}
	rows, page := &tx.updated, i.page
	if !i.exists() {
		rows = &tx.inserted
	}
	if i.journalled {
		page = thisPage
	}
	rows.subjects, rows.writers = append(rows.subjects, i.subject), append(rows.writers, i.writer)
	rows.pages, rows.labels = append(rows.pages, page), append(rows.labels, label)
	rows.listed = append(rows.listed, listed)
	return rows.states.encoder().Encode(&i.stored)
}

// saveCounts comes after every other lock, and in order, because replicas can share a shard.
func (tx *transaction[S]) saveCounts(batch *pgx.Batch) {
	maps.DeleteFunc(tx.counts, func(label string, change int64) bool { return label == "" || change == 0 })
	labels := slices.Sorted(maps.Keys(tx.counts))
	changes := make([]int64, len(labels))
	for n, label := range labels {
		changes[n] = tx.counts[label]
	}
	addCounts.Queue(batch, len(labels), labels, changes, tx.shard)
}
