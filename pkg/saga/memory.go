package saga

import (
	"bytes"

	"github.com/jackc/pgx/v5"
)

const (
	// generationBytes holds a few thousand ordinary states. Two generations stay within maxBatchBytes.
	generationBytes = maxBatchBytes / 2
	// recollectionCost stands for what a recollection takes beyond its state.
	recollectionCost = 128
)

// memory has the rows that this replica wrote last. It is never believed without
// a check, so it may forget anything. Only the goroutine that applies jobs uses it.
type memory struct {
	// source is the connection that wrote them.
	source *pgx.Conn
	// When young is full it becomes old, and old is dropped.
	young, old map[string]recollection
	youngBytes int
}

type recollection struct {
	row
	state []byte
}

// use forgets everything if conn is a new one. A row is never deleted, so a write checks
// only that it is unchanged. But a new connection may lead to a restored backup, which lacks it.
func (m *memory) use(conn *pgx.Conn) {
	if m.source != conn {
		*m = memory{source: conn}
	}
}

func (m *memory) recall(subject string) (recollection, bool) {
	known, found := m.young[subject]
	if !found {
		known, found = m.old[subject]
	}
	return known, found
}

// remember keeps rows that are committed. Without a page in the journal their writer is not
// known, but then they were only looked at, and no input is likely to follow soon.
func (tx *transaction[S]) remember(rows *stateRows) {
	states := rows.states.text()
	for n, subject := range rows.subjects {
		var state []byte
		state, states, _ = bytes.Cut(states, []byte("\n"))
		written := row{tx.journal.writer, rows.labels[n], rows.pages[n]}
		if written.page == thisPage {
			written.page = tx.journal.page
		}
		if written.exists() {
			tx.memory.keep(subject, written, state)
		} else {
			tx.memory.forget(subject)
		}
	}
}

// keep copies state.
func (m *memory) keep(subject string, written row, state []byte) {
	replaced := m.forget(subject)
	if len(state) > generationBytes/8 {
		return
	}
	known := recollection{written, append(replaced.state[:0], state...)}
	if m.youngBytes += known.cost(); m.young == nil || m.youngBytes > generationBytes {
		m.old, m.young, m.youngBytes = m.young, make(map[string]recollection, len(m.young)), known.cost()
	}
	m.young[subject] = known
}

func (m *memory) forget(subject string) recollection {
	known, found := m.young[subject]
	if found {
		m.youngBytes -= known.cost()
		delete(m.young, subject)
	} else {
		known = m.old[subject]
		delete(m.old, subject)
	}
	return known
}

func (r recollection) cost() int { return cap(r.state) + recollectionCost }
