package saga

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/jackc/pgx/v5"
)

// statement is SQL over rows that are sent as one array for each column. It has a
// second form for a single row, with no array to send and no join to set up.
type statement struct{ one, many string }

// linesColumn is the type of a column that is sent as [lines].
const linesColumn = "lines"

// newStatement puts a subquery in place of the word ROWS. It has a column of each type, from the first parameters.
func newStatement(sql string, types ...string) statement {
	var one, many []string
	for n, name := range types {
		single, array := fmt.Sprintf(`$%d::%s`, n+1, name), fmt.Sprintf(`$%d::%s[]`, n+1, name)
		if name == linesColumn {
			single, array = fmt.Sprintf(`$%d::text`, n+1), fmt.Sprintf(`string_to_array($%d, E'\n')`, n+1)
		}
		one, many = append(one, single), append(many, "unnest("+array+")")
	}
	over := func(columns []string) string {
		return strings.Replace(sql, "ROWS", "(SELECT "+strings.Join(columns, ", ")+")", 1)
	}
	return statement{over(one), over(many)}
}

func (s statement) queue(batch *pgx.Batch, rows int, arguments ...any) {
	switch {
	case rows > 1:
		batch.Queue(s.many, arguments...)
	case rows == 1:
		for n, argument := range arguments {
			if column := reflect.ValueOf(argument); column.Kind() == reflect.Slice && column.Type() != reflect.TypeFor[[]byte]() {
				arguments[n] = column.Index(0).Interface()
			}
		}
		batch.Queue(s.one, arguments...)
	}
}

// A join names a table's key as "= ANY(ARRAY[key])", which leaves the planner only a lookup for each row. With a
// plain "=", a plan that is made while the table is nearly empty walks all of it, and tries every row against every key.
var (
	// updateStates fails if a row has changed since it was read or remembered.
	updateStates = newStatement(`UPDATE saga_states old SET journal = `+pageOrThis+`, label = new.label, listed = nullif(new.listed, ''),
			state = CASE WHEN old.xmin = writer THEN new.state ELSE saga_stale() END
		FROM ROWS new (page, subject, label, listed, state, writer) WHERE old.subject = ANY(ARRAY[new.subject])`,
		"bigint", "text", "text", "text", linesColumn, "xid")
	// insertStates fails if a subject exists after all.
	insertStates = newStatement(`INSERT INTO saga_states SELECT `+pageOrThis+`, subject, label, nullif(listed, ''), state
		FROM ROWS new (page, subject, label, listed, state)`, "bigint", "text", "text", "text", linesColumn)
	deleteDue = newStatement(`DELETE FROM saga_due due USING ROWS old (at, subject)
		WHERE due.at = ANY(ARRAY[old.at]) AND due.subject = old.subject`, "timestamptz", "text")
	insertDue = newStatement(`INSERT INTO saga_due SELECT * FROM ROWS new`, "timestamptz", "text")
	addCounts = newStatement(`INSERT INTO saga_counts AS old SELECT label, $3, change FROM ROWS new (label, change)
		ON CONFLICT (label, shard) DO UPDATE SET count = old.count + excluded.count`, "text", "bigint")
)

// thisPage stands for the transaction's own page of the journal, which gets its number as it is written.
const (
	thisPage   = -1
	pageOrThis = `coalesce(nullif(page, -1), currval('saga_journal_page'))`
)
