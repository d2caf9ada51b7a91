package saga

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/backstep/backstep/internal/pgtest"
	"github.com/backstep/backstep/pkg/events"
)

// write replaces a subject's text, and is refused without any.
type write struct {
	Text  string
	Until time.Time
}

func (write) EventType() string { return "write" }

// desk is a runtime that is not running, so that a test decides what shares a batch.
type desk struct {
	*Runtime[string]
	// heaviest is the most stored text that one transaction has given the table.
	heaviest int
	// loseCommit has the answer to the next commit lost with its connection.
	loseCommit atomic.Bool
	roundTrips atomic.Int64
}

type watchedConn struct {
	net.Conn
	*desk
}

func (c watchedConn) Write(sent []byte) (int, error) {
	c.roundTrips.Add(1)
	return c.Conn.Write(sent)
}

func (c watchedConn) Read(into []byte) (int, error) {
	n, err := c.Conn.Read(into)
	if bytes.Contains(into[:n], []byte("INSERT 0 ")) && c.loseCommit.Swap(false) {
		return 0, io.ErrUnexpectedEOF
	}
	return n, err
}

func newDesk(t *testing.T) *desk {
	t.Helper()
	t.Parallel()
	return deskOn(t, pgtest.URL(t))
}

func (d *desk) replica(t *testing.T) *desk {
	other := deskOn(t, d.config.DB.Config().ConnString())
	other.service.Queries = d.service.Queries
	return other
}

func deskOn(t *testing.T, url string) *desk {
	d := &desk{}
	settings, err := pgxpool.ParseConfig(url)
	require.NoError(t, err)
	settings.ConnConfig.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return watchedConn{conn, d}, err
	}
	settings.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return false }
	db, err := pgxpool.NewWithConfig(t.Context(), settings)
	require.NoError(t, err)
	t.Cleanup(db.Close)
	broker := gochannel.NewGoChannel(gochannel.Config{}, nil)
	d.Runtime, err = New(Config{DB: db, Publisher: broker, Subscriber: broker, Logger: slog.New(slog.DiscardHandler)}, Service[string]{
		Table: &Table[string]{Service: events.Source{Name: "desk"}, Start: "open", Rows: []Row[string]{
			{On: write{}, If: func(s *Step[string]) bool { return InputAs[write](s).Text == "" }, Refuse: errors.New("no text")},
			{On: write{}, Do: func(s *Step[string]) { s.Data = InputAs[write](s).Text; s.SetDeadline(InputAs[write](s).Until) }},
			{On: appendText{}, If: func(s *Step[string]) bool { return strings.HasSuffix(s.Data, ".") }, Ignore: "the text is finished"},
			{On: appendText{}, Do: func(s *Step[string]) { s.Data += InputAs[appendText](s).Text }},
		}},
		Awaited: func(s *State[string]) bool { return s.Data == "done" },
		Share: func(_ context.Context, _ *pgx.Conn, work []*Work[string]) (func(*pgx.Batch), error) {
			weight := 0
			for _, step := range work {
				weight += len(step.State.Data)
			}
			d.heaviest = max(d.heaviest, weight)
			return nil, nil
		},
	})
	require.NoError(t, err)
	require.NoError(t, d.migrate(t.Context()))
	d.session, err = openSession(t.Context(), db)
	require.NoError(t, err)
	t.Cleanup(d.session.Close)
	return d
}

// together settles commands as one batch, and returns the error of each.
func (d *desk) together(ctx context.Context, commands ...Command) (errs []error) {
	var jobs []*job[string]
	for _, command := range commands {
		jobs = append(jobs, &job[string]{Command: command, settled: func() {}})
	}
	d.settle(ctx, jobs)
	for _, j := range jobs {
		errs = append(errs, j.err)
	}
	return errs
}

func TestATransactionIsBoundedInBytes(t *testing.T) {
	d := newDesk(t)
	// The second round is small inputs that meet large states.
	for _, text := range []string{strings.Repeat("x", 300_000), "small"} {
		var commands []Command
		for n := range 30 {
			commands = append(commands, Command{Subject: fmt.Sprint(n), Data: write{Text: text}})
		}
		require.NoError(t, errors.Join(d.together(t.Context(), commands...)...))
		require.LessOrEqual(t, d.heaviest, maxBatchBytes)
	}
	require.Less(t, d.Stats().Transactions, int64(6))

	huge := write{Text: strings.Repeat("x", 5<<20)}
	for range 2 {
		require.NoError(t, errors.Join(d.together(t.Context(), Command{Subject: "0", Data: huge}, Command{Subject: "1", Data: write{Text: "a"}})...))
	}
	first, err := d.Get(t.Context(), "0")
	require.NoError(t, err)
	require.EqualValues(t, 4, first.Version)
}

func TestOnlyALonePatientEventWaitsForCompany(t *testing.T) {
	d := newDesk(t)
	d.service.Patient = []events.Data{appendText{}}
	heard := func(data events.Data) *job[string] {
		return &job[string]{Command: Command{Data: data}, event: &events.Event{}}
	}
	patient, urgent, command := heard(appendText{}), heard(write{}), &job[string]{Command: Command{Data: appendText{}}}
	for _, waiting := range [][]*job[string]{{urgent}, {command}, {patient, patient}} {
		for _, j := range waiting {
			d.underWay <- j
		}
		require.Equal(t, waiting, d.nextBatch(t.Context(), time.Hour))
	}
	d.underWay <- patient
	require.Len(t, d.nextBatch(t.Context(), time.Millisecond), 1, "no company comes")

	synctest.Test(t, func(t *testing.T) {
		d.underWay, d.fresh = make(chan *job[string], 1), make(chan *job[string], 1)
		d.underWay <- patient
		time.AfterFunc(time.Second, func() { d.fresh <- command })
		require.Equal(t, []*job[string]{patient, command}, d.nextBatch(t.Context(), time.Hour))
	})
}

func TestABriefPhaseKeepsItsDueRowUntilItComesUp(t *testing.T) {
	d := newDesk(t)
	d.service.Brief = []Phase{"open"}
	due := func() []time.Time {
		rows, _ := d.DB.Query(t.Context(), `SELECT at FROM saga_due`)
		times, err := pgx.CollectRows(rows, pgx.RowTo[time.Time])
		require.NoError(t, err)
		return times
	}
	first := now().Add(time.Hour)
	for _, step := range []struct{ until, row time.Time }{
		{first, first}, {time.Time{}, first}, {first.Add(time.Hour), first}, {time.Time{}, first},
		{first.Add(-time.Minute), first.Add(-time.Minute)}, {time.Time{}, first.Add(-time.Minute)},
	} {
		require.Equal(t, []error{nil}, d.together(t.Context(), Command{Subject: "a", Data: write{Text: "a", Until: step.until}}))
		require.Len(t, due(), 1)
		require.WithinDuration(t, step.row, due()[0], 0)
	}
	d.settle(t.Context(), []*job[string]{{Command: Command{Subject: "a"}, due: due()[0], settled: func() {}}})
	require.Empty(t, due())
}

func TestAnUncountedServiceListsButGivesNoCounts(t *testing.T) {
	d := newDesk(t)
	d.service.Label, d.service.Uncounted = func(s *State[string]) string { return s.Data }, true
	require.Equal(t, []error{nil}, d.together(t.Context(), Command{Subject: "a", Data: write{Text: "red"}}))
	listed, err := d.List(t.Context(), Listing{Labels: []string{"red"}})
	require.NoError(t, err)
	require.Len(t, listed, 1)
	stored, err := d.Store.Counts(t.Context())
	require.NoError(t, err)
	require.Empty(t, stored)
	_, err = d.Counts(t.Context())
	require.ErrorContains(t, err, "Uncounted")
}

func TestARefusedCommandDoesNotTakeItsKeyFromAnotherInItsBatch(t *testing.T) {
	d := newDesk(t)
	errs := d.together(t.Context(),
		Command{Subject: "a", Data: write{}, Key: "k", Fingerprint: []byte("empty")},
		Command{Subject: "a", Data: write{Text: "mended"}, Key: "k", Fingerprint: []byte("mended")})
	require.ErrorIs(t, errs[0], ErrRefused)
	require.NoError(t, errs[1])
}

func TestAWaitEndsOnACommitWhoseAnswerWasLost(t *testing.T) {
	d := newDesk(t)
	watching := d.waiters.add("a")
	d.loseCommit.Store(true)
	require.ErrorIs(t, d.together(t.Context(), Command{Subject: "a", Data: write{Text: "done"}})[0], ErrUnavailable)
	require.Len(t, watching.woken, 1)
	found, err := d.await(t.Context(), watching, Snapshot[string]{Subject: "a", State: &State[string]{}}, time.Hour)
	require.NoError(t, err)
	require.Equal(t, "done", found.State.Data)
}

func TestADeadlineAtTheUnixEpochIsDue(t *testing.T) {
	d := newDesk(t)
	require.NoError(t, d.together(t.Context(), Command{Subject: "a", Data: write{Text: "a", Until: time.Unix(0, 0)}})[0])
	due, _, err := d.readDue(t.Context(), 10)
	require.NoError(t, err)
	require.Len(t, due, 1)
}

func TestANoticeThatFailsIsMadeUpFor(t *testing.T) {
	d := newDesk(t)
	listener, err := d.config.DB.Acquire(t.Context())
	require.NoError(t, err)
	defer listener.Release()
	_, err = listener.Exec(t.Context(), "LISTEN saga_changes")
	require.NoError(t, err)
	d.waiters.announce <- strings.Repeat("too long for NOTIFY ", 500)
	defer spawn(t.Context(), func(ctx context.Context) { d.announceChanges(ctx, "self") })()

	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	heard, err := listener.Conn().WaitForNotification(ctx)
	require.NoError(t, err)
	require.JSONEq(t, `{"from":"self","reread":true}`, heard.Payload)
}
