package pgtest

import (
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
)

// Plan returns the plan that a connection of db would keep for sql. Settings may follow sql, after a semicolon.
func Plan(t testing.TB, db *pgxpool.Pool, sql string) (plan string) {
	t.Helper()
	conn, err := db.Acquire(t.Context())
	require.NoError(t, err)
	defer conn.Release()
	_, err = conn.Exec(t.Context(), `SET plan_cache_mode = force_generic_plan; PREPARE planned AS `+sql)
	require.NoError(t, err)
	var nulls string
	require.NoError(t, conn.QueryRow(t.Context(), `SELECT string_agg('NULL', ', ') FROM pg_prepared_statements, unnest(parameter_types)
		WHERE name = 'planned'`).Scan(&nulls))
	require.NoError(t, conn.QueryRow(t.Context(), `EXPLAIN (FORMAT YAML) EXECUTE planned (`+nulls+`)`).Scan(&plan))
	_, err = conn.Exec(t.Context(), `DEALLOCATE planned`)
	require.NoError(t, err)
	return plan
}
