// Package setsql runs one statement over a set of rows.
package setsql

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/jackc/pgx/v5"
)

// Statement is SQL over rows that are sent as one array for each column. It has a
// second form for a single row, with no array to send and no join to set up.
type Statement struct{ One, Many string }

// Lines is the type of a column that is sent as one text, with a line for each row.
const Lines = "lines"

// New puts a subquery in place of the word ROWS. It has a column of each type, from the first parameters.
func New(sql string, types ...string) Statement {
	var one, many []string
	for n, name := range types {
		single, array := fmt.Sprintf(`$%d::%s`, n+1, name), fmt.Sprintf(`$%d::%s[]`, n+1, name)
		if name == Lines {
			single, array = fmt.Sprintf(`$%d::text`, n+1), fmt.Sprintf(`string_to_array($%d, E'\n')`, n+1)
		}
		one, many = append(one, single), append(many, "unnest("+array+")")
	}
	over := func(columns []string) string {
		return strings.Replace(sql, "ROWS", "(SELECT "+strings.Join(columns, ", ")+")", 1)
	}
	return Statement{over(one), over(many)}
}

// Queue adds the statement to batch. With no rows it adds nothing, and returns nil.
func (s Statement) Queue(batch *pgx.Batch, rows int, arguments ...any) *pgx.QueuedQuery {
	switch {
	case rows == 0:
		return nil
	case rows > 1:
		return batch.Queue(s.Many, arguments...)
	}
	for n, argument := range arguments {
		if column := reflect.ValueOf(argument); column.Kind() == reflect.Slice && column.Type() != reflect.TypeFor[[]byte]() {
			arguments[n] = column.Index(0).Interface()
		}
	}
	return batch.Queue(s.One, arguments...)
}
