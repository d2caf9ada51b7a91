package saga

import "github.com/backstep/backstep/internal/setsql"

// A join names a table's key as "= ANY(ARRAY[key])", which leaves the planner only a lookup for each row. With a
// plain "=", a plan that is made while the table is nearly empty walks all of it, and tries every row against every key.
var (
	// updateStates fails if a row has changed since it was read or remembered.
	updateStates = setsql.New(`UPDATE saga_states old SET journal = `+pageOrThis+`, label = new.label, listed = nullif(new.listed, ''),
			state = CASE WHEN old.xmin = writer THEN new.state ELSE saga_stale() END
		FROM ROWS new (page, subject, label, listed, state, writer) WHERE old.subject = ANY(ARRAY[new.subject])`,
		"bigint", "text", "text", "text", setsql.Lines, "xid")
	// insertStates fails if a subject exists after all.
	insertStates = setsql.New(`INSERT INTO saga_states SELECT `+pageOrThis+`, subject, label, nullif(listed, ''), state
		FROM ROWS new (page, subject, label, listed, state)`, "bigint", "text", "text", "text", setsql.Lines)
	deleteDue = setsql.New(`DELETE FROM saga_due due USING ROWS old (at, subject)
		WHERE due.at = ANY(ARRAY[old.at]) AND due.subject = old.subject`, "timestamptz", "text")
	insertDue = setsql.New(`INSERT INTO saga_due SELECT * FROM ROWS new`, "timestamptz", "text")
	addCounts = setsql.New(`INSERT INTO saga_counts AS old SELECT label, $3, change FROM ROWS new (label, change)
		ON CONFLICT (label, shard) DO UPDATE SET count = old.count + excluded.count`, "text", "bigint")
)

// thisPage stands for the transaction's own page of the journal, which gets its number as it is written.
const (
	thisPage   = -1
	pageOrThis = `coalesce(nullif(page, -1), currval('saga_journal_page'))`
)
