package outbox_test

import (
	"context"
	"log/slog"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/backstep/backstep/pkg/outbox"
)

// neighbour is a writer that hands its rows to a running relay.
type neighbour struct {
	*recorder
	t     *testing.T
	db    *pgxpool.Pool
	relay *outbox.Relay
	sent  []string
}

func newNeighbour(t *testing.T) *neighbour {
	n := &neighbour{recorder: &recorder{}, t: t, db: database(t)}
	n.relay = outbox.NewRelay(outbox.RelayConfig{DB: n.db, Publisher: n.recorder, Logger: slog.New(slog.DiscardHandler)})
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { n.relay.Run(ctx) })
	t.Cleanup(func() { stop(); running.Wait() })
	return n
}

func numberedMessage(number int) outbox.Message {
	messages, _ := numbered(number, 1, 1)
	return messages[0]
}

func (n *neighbour) next() outbox.Message {
	m := numberedMessage(len(n.sent))
	n.sent = append(n.sent, m.ID)
	return m
}

func (n *neighbour) commit(m outbox.Message) (committed func()) {
	var batch pgx.Batch
	committed, err := n.relay.Queue(&batch, m)
	require.NoError(n.t, err)
	require.NoError(n.t, n.db.SendBatch(n.t.Context(), &batch).Close())
	return committed
}

// awaitHandover sends messages until one is published from memory, which its payload's address shows.
func (n *neighbour) awaitHandover() {
	for range 1000 {
		m := n.next()
		n.commit(m)()
		n.await(n.t, len(n.sent))
		if last := n.messages[len(n.sent)-1]; &last.Payload[0] == &m.Payload[0] {
			return
		}
	}
	n.t.Fatal("every row was read back")
}

func TestHandoversGoOnAfterARollback(t *testing.T) {
	n := newNeighbour(t)
	n.awaitHandover()
	tx, err := n.db.Begin(t.Context())
	require.NoError(t, err)
	require.NoError(t, outbox.Append(t.Context(), tx, outbox.Message{Topic: "t", ID: "rolled back"}))
	require.NoError(t, tx.Rollback(t.Context()))
	n.awaitHandover()
	require.Equal(t, n.sent, n.await(t, len(n.sent)))
}

func TestAHandoverNeverOvertakesAnEarlierCommit(t *testing.T) {
	n := newNeighbour(t)
	for range 10 {
		n.awaitHandover()
		commit(t, n.db, n.next())
		n.commit(n.next())()

		// This one draws its id early, and commits after higher ones are published.
		n.awaitHandover()
		late, err := n.db.Begin(t.Context())
		require.NoError(t, err)
		require.NoError(t, outbox.Append(t.Context(), late, numberedMessage(len(n.sent)+2)))
		for range 2 {
			n.commit(n.next())()
			n.await(t, len(n.sent))
		}
		n.next()
		require.NoError(t, late.Commit(t.Context()))
		n.commit(n.next())()
	}
	require.Equal(t, n.sent, n.await(t, len(n.sent)))
}

func TestALateHandoverIsNotPublishedAgain(t *testing.T) {
	n := newNeighbour(t)
	n.awaitHandover()
	committed := n.commit(n.next())
	awaitEmpty(t, n.db)
	committed()
	n.awaitHandover()
	require.Equal(t, n.sent, n.await(t, len(n.sent)))
}

func TestAHandoverOutlastsAnOutage(t *testing.T) {
	n := newNeighbour(t)
	n.awaitHandover()
	n.down.Store(true)
	for n.refusals.Load() < 3 {
		n.commit(n.next())()
	}
	n.down.Store(false)
	n.awaitHandover()
	require.Equal(t, n.sent, n.await(t, len(n.sent)))
}
