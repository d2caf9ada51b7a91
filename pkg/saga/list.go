package saga

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
)

// Listing selects a page of subjects.
type Listing struct {
	// Labels are those that a subject may have.
	Labels []string
	// After is the last subject of the previous page.
	After string
	// Falling lists in falling byte order, which is newest first if subjects are made in order.
	Falling bool
	// Limit defaults to 100.
	Limit int
}

// List returns a page of the subjects that have any of some labels. Its cost
// does not grow with the subjects at rest, however rare the labels are.
func (r *Runtime[S]) List(ctx context.Context, listing Listing) ([]Snapshot[S], error) {
	found, _, err := r.Search(ctx, listing, "", cmp.Or(listing.Limit, defaultPage))
	return found, err
}

// Counts is [Store.Counts], unless the service is Uncounted.
func (r *Runtime[S]) Counts(ctx context.Context) (map[string]int64, error) {
	if r.service.Uncounted {
		return nil, errors.New("saga: the service is Uncounted, so it has no counts")
	}
	return r.Store.Counts(ctx)
}

// Search is [Runtime.List] for the subjects whose state, as JSON, contains text.
// No index helps with that, so it looks at no more than looks subjects of each
// label that is not a passing one. If that ends the page, which may be empty,
// reached is the After with which to go on.
func (r *Runtime[S]) Search(ctx context.Context, listing Listing, text string, looks int) (found []Snapshot[S], reached string, err error) {
	var listed, passing []string
	for _, label := range listing.Labels {
		if slices.Contains(r.service.Passing, label) {
			passing = append(passing, label)
		} else {
			listed = append(listed, label)
		}
	}
	query := risingSearch
	if listing.Falling {
		query, listing.After = fallingSearch, cmp.Or(listing.After, string(utf8.MaxRune))
	}
	var batch pgx.Batch
	batch.Queue(prelude)
	batch.Queue(query, listed, passing, listing.After, text, cmp.Or(listing.Limit, defaultPage), max(looks, 1)).Query(func(rows pgx.Rows) error {
		for reached == "" && rows.Next() {
			var next instance[S]
			var state []byte
			var last bool
			if err := rows.Scan(&next.subject, &state, &last); err != nil {
				return err
			}
			if state != nil {
				if err := next.decode(next.subject, state); err != nil {
					return err
				}
				found = append(found, next.snapshot())
			}
			if last {
				reached = next.subject
			}
		}
		return rows.Err()
	})
	if err := r.config.DB.SendBatch(ctx, &batch).Close(); err != nil {
		return nil, "", err
	}
	return found, reached, nil
}

var risingSearch, fallingSearch = searchQuery(">", "<=", "ASC"), searchQuery("<", ">=", "DESC")

// searchQuery gives each match, and each label's last look, with no state unless it matches.
//
// A label is a range of its index. Given listed = wanted, the planner may walk the
// primary key instead, which for a rare label is the whole table.
func searchQuery(beyond, within, direction string) string {
	byLabel, bySubject := `ORDER BY listed `+direction+`, subject `+direction, `ORDER BY subject `+direction+` LIMIT $5`
	return `
		SELECT page.* FROM unnest($1::text[]) wanted, LATERAL (
			SELECT subject, CASE WHEN strpos(state, $4) > 0 THEN state END, look = $6 FROM (
				SELECT subject, state, row_number() OVER (` + byLabel + ` ROWS UNBOUNDED PRECEDING) AS look FROM saga_states
				WHERE (listed, subject) ` + beyond + ` (wanted, $3) AND listed ` + within + ` wanted ` + byLabel + ` LIMIT $6) looked
			WHERE strpos(state, $4) > 0 OR look = $6 LIMIT $5) page
		UNION ALL (SELECT subject, state, false FROM saga_states
			WHERE cardinality($2::text[]) > 0 AND label = ANY($2) AND strpos(state, $4) > 0
				AND subject = ANY(ARRAY(SELECT subject FROM saga_due WHERE subject ` + beyond + ` $3)) ` + bySubject + `)
		` + bySubject
}
