package saga

import (
	"context"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgproto3"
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

// sendBuffer is a message of no bytes, which leaves pgx writing the next ones into space.
// pgx keeps no large buffer, and growing one for each batch would be a quarter of all allocation.
type sendBuffer struct {
	pgproto3.FrontendMessage
	space []byte
}

// sendBufferBytes holds a large batch of ordinary steps. pgx grows a copy for a larger one.
const sendBufferBytes = 2 << 20

func (b *sendBuffer) Encode(unsent []byte) ([]byte, error) {
	return append(b.space[:0], unsent...), nil
}

// sendWrites runs batch through a buffer that lasts as long as conn.
func sendWrites(ctx context.Context, conn *pgx.Conn, batch *pgx.Batch) error {
	const key = "backstep.saga.sendBuffer"
	buffer, found := conn.PgConn().CustomData()[key].(*sendBuffer)
	if !found {
		buffer = &sendBuffer{space: make([]byte, sendBufferBytes)}
		conn.PgConn().CustomData()[key] = buffer
	}
	conn.PgConn().Frontend().Send(buffer)
	return conn.SendBatch(ctx, batch).Close()
}
