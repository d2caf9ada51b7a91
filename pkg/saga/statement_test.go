package saga

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/backstep/backstep/internal/pgtest"
)

// A vacuum on a quiet system leaves the planner believing that a table is tiny, and its plan outlasts the next burst.
func TestAPlanMadeOnASmallTableStillFindsRowsByKey(t *testing.T) {
	d := newDesk(t)
	require.Equal(t, []error{nil}, d.together(t.Context(), Command{Subject: "a", Data: write{Text: "a", Until: now()}}))
	_, err := d.session.Exec(t.Context(), `VACUUM ANALYZE saga_states, saga_due`)
	require.NoError(t, err)
	for _, sql := range []string{updateStates.One, updateStates.Many, deleteDue.One, deleteDue.Many} {
		require.Regexp(t, `Index Cond: .*subject`, pgtest.Plan(t, d.session, sql))
	}
}
