package saga

import (
	"context"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// prelude starts a batch of the runtime's own statements. Each of them finds a
// few rows by key, so one plan serves for good, even if it was made while the
// tables were empty. The timeout frees the locks of a frozen replica.
const prelude = `SELECT set_config('plan_cache_mode', 'force_generic_plan', true), set_config('jit', 'off', true),
	set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
	set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true),
	set_config('idle_in_transaction_session_timeout', '5s', true), set_config('default_transaction_isolation', 'read committed', true)`

// openSession returns a pool like db, of the one connection that applies jobs.
// It is given the prelude once, for its whole life. It connects on first use.
func openSession(ctx context.Context, db *pgxpool.Pool) (*pgxpool.Pool, error) {
	config := db.Config()
	config.MaxConns, config.MinConns, config.MinIdleConns = 1, 0, 0
	theirs := config.AfterConnect
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		if theirs != nil {
			if err := theirs(ctx, conn); err != nil {
				return err
			}
		}
		_, err := conn.Exec(ctx, strings.ReplaceAll(prelude, "true)", "false)"))
		return err
	}
	return pgxpool.NewWithConfig(ctx, config)
}
