package saga_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/backstep/backstep/internal/pgtest"
	"github.com/backstep/backstep/pkg/events"
	"github.com/backstep/backstep/pkg/saga"
)

// The service under test keeps a sum, and has no guard of its own against duplicates.
type (
	tally struct{ Sum, Failures int }
	add   struct{ N int }
	dial  struct{}
	wake  struct{ In time.Duration }
	reply struct{}
)

func (add) EventType() string   { return "add" }
func (dial) EventType() string  { return "dial" }
func (wake) EventType() string  { return "wake" }
func (reply) EventType() string { return "reply" }

const (
	refused  = -1
	panics   = -2
	breakSQL = -3
)

var errNegative = errors.New("negative")

type tallyStep = saga.Step[tally]

// bench is one replica of that service.
type bench struct {
	*saga.Runtime[tally]
	t       *testing.T
	db      *pgxpool.Pool
	broker  *gochannel.GoChannel
	mended  atomic.Bool
	perform func() error
	stop    func()
}

func (b *bench) table() *saga.Table[tally] {
	amount := func(s *tallyStep) int { return saga.InputAs[add](s).N }
	return &saga.Table[tally]{
		Service: events.Source{Name: "tally"},
		Hears:   []events.Source{{Name: "feed", Events: []events.Data{add{}}}},
		Start:   "open",
		Rows: []saga.Row[tally]{
			{On: add{}, If: func(s *tallyStep) bool { return amount(s) == refused }, Refuse: errNegative},
			{On: add{}, Do: func(s *tallyStep) {
				if s.Data.Sum += amount(s); amount(s) == panics && !b.mended.Load() {
					panic("a fault in a row")
				}
			}},
			{On: dial{}, To: "calling", Do: func(s *tallyStep) { s.Call("far") }},
			{On: saga.CallFailed{}, If: func(s *tallyStep) bool { return saga.InputAs[saga.CallFailed](s).Exhausted }, To: "done"},
			{On: saga.CallFailed{}, Do: func(s *tallyStep) { s.Data.Failures++; s.Retry("far") }},
			{On: wake{}, To: "sleeping", Do: func(s *tallyStep) { s.SetDeadline(s.Now.Add(saga.InputAs[wake](s).In)) }},
			{On: saga.Either(reply{}, saga.DeadlinePassed{}), To: "done"},
		},
	}
}

func breakOnRequest(_ context.Context, _ *pgx.Conn, work []*saga.Work[tally]) (func(*pgx.Batch), error) {
	return func(batch *pgx.Batch) {
		if slices.ContainsFunc(work, func(w *saga.Work[tally]) bool { return w.Input == add{breakSQL} }) {
			batch.Queue(`SELECT 1 / (random() * 0)::integer`)
		}
	}, nil
}

func newBench(t *testing.T, perform func() error) *bench {
	t.Helper()
	t.Parallel()
	return startBench(t, pgtest.Pool(t), perform)
}

func startBench(t *testing.T, db *pgxpool.Pool, perform func() error) *bench {
	t.Helper()
	b := &bench{t: t, db: db, perform: perform, broker: gochannel.NewGoChannel(gochannel.Config{Persistent: true}, nil)}
	var err error
	b.Runtime, err = saga.New(saga.Config{
		DB: db, Publisher: gochannel.NewGoChannel(gochannel.Config{}, nil), Subscriber: b.broker, MaxCalls: 4,
		Retries: saga.Retries{Attempts: 3, Pause: time.Millisecond}, Logger: slog.New(slog.DiscardHandler),
	}, saga.Service[tally]{
		Table: b.table(), Passing: []string{"sleeping"},
		Share: breakOnRequest, Queries: func(*saga.Work[tally]) bool { return false },
		Label:   func(s *saga.State[tally]) string { return string(s.Phase) },
		Awaited: func(s *saga.State[tally]) bool { return s.Phase == "done" },
		Perform: func(context.Context, string, saga.State[tally]) (events.Data, error) { return reply{}, b.perform() },
	})
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- b.Run(ctx) }()
	b.stop = sync.OnceFunc(func() { cancel(); require.NoError(t, <-ended) })
	t.Cleanup(b.stop)
	<-b.Started()
	return b
}

func (b *bench) submit(subject string, data events.Data) (saga.Result[tally], error) {
	return b.Submit(b.t.Context(), saga.Command{Subject: subject, Data: data})
}

func (b *bench) must(subject string, data events.Data) {
	b.t.Helper()
	_, err := b.submit(subject, data)
	require.NoError(b.t, err)
}

func (b *bench) done(subject string) tally {
	b.t.Helper()
	found, err := b.Wait(b.t.Context(), subject, time.Minute)
	require.NoError(b.t, err)
	require.Equal(b.t, saga.Phase("done"), found.State.Phase)
	return found.State.Data
}

func (b *bench) sum(subject string) int {
	b.t.Helper()
	found, err := b.Get(b.t.Context(), subject)
	require.NoError(b.t, err)
	return found.State.Data.Sum
}

func (b *bench) rows(table string) (n int) {
	b.t.Helper()
	require.NoError(b.t, b.db.QueryRow(b.t.Context(), `SELECT count(*) FROM `+table).Scan(&n))
	return n
}

func (b *bench) record(id, subject string, n int) []byte {
	b.t.Helper()
	record, err := events.Encode(events.Event{ID: id, Source: "feed", Subject: subject}, add{n})
	require.NoError(b.t, err)
	return record
}

// feed publishes records and waits until each has been dealt with.
func (b *bench) feed(records ...[]byte) {
	b.t.Helper()
	read := func() int64 { s := b.Stats(); return s.Applied + s.Duplicates + s.Ignored + s.Skipped + s.DeadLetters }
	want := read() + int64(len(records))
	for _, record := range records {
		require.NoError(b.t, b.broker.Publish("backstep.feed", message.NewMessage("", record)))
	}
	require.Eventually(b.t, func() bool { return read() == want }, time.Minute, time.Millisecond)
}

func TestTheInboxStopsDuplicates(t *testing.T) {
	b := newBench(t, nil)
	var records [][]byte
	for n := range 150 {
		records = append(records, b.record(fmt.Sprint(n%50), "a", 1))
	}
	b.feed(records...)
	require.Equal(t, 50, b.sum("a"))
	require.EqualValues(t, 100, b.Stats().Duplicates)
	require.Equal(t, 50, b.rows("saga_history('a')"))
}

func TestInputsShareTransactionsAndOneThatFailsIsSetApart(t *testing.T) {
	b := newBench(t, nil)
	amounts := slices.Repeat([]int{1}, 400)
	amounts[100], amounts[200], amounts[300] = refused, panics, breakSQL
	errs := make([]error, len(amounts))
	var callers sync.WaitGroup
	for i, n := range amounts {
		callers.Go(func() { _, errs[i] = b.submit("a", add{n}) })
	}
	callers.Wait()
	require.ErrorIs(t, errs[100], errNegative)
	require.ErrorIs(t, errs[100], saga.ErrRefused)
	require.ErrorContains(t, errs[200], "a fault in a row")
	require.ErrorContains(t, errs[300], "division by zero")
	require.Equal(t, 397, b.sum("a"))
	require.Less(t, b.Stats().Transactions, b.Stats().Inputs)
}

func TestReplicasDoNotLoseEachOthersWrites(t *testing.T) {
	first := newBench(t, nil)
	second := startBench(t, first.db, nil)
	var callers sync.WaitGroup
	var failures atomic.Int64
	for n := range 600 {
		callers.Go(func() {
			if _, err := []*bench{first, second}[n%2].submit(fmt.Sprint(n/6), add{1}); err != nil {
				failures.Add(1)
			}
		})
	}
	callers.Wait()
	require.Zero(t, failures.Load())
	for subject := range 100 {
		require.Equal(t, 6, first.sum(fmt.Sprint(subject)))
	}
	counts, err := first.Counts(t.Context())
	require.NoError(t, err)
	require.Equal(t, map[string]int64{"open": 100}, counts)
}

func TestAKeyIsUsedOnlyByACommandThatTakesEffect(t *testing.T) {
	b := newBench(t, nil)
	keyed := func(subject string, n int) (saga.Result[tally], error) {
		return b.Submit(t.Context(), saga.Command{Subject: subject, Data: add{n}, Key: "k", Fingerprint: fmt.Append(nil, n)})
	}
	_, err := keyed("a", refused)
	require.ErrorIs(t, err, errNegative)
	_, err = keyed("b", 5)
	require.NoError(t, err)
	again, err := keyed("c", 5)
	require.NoError(t, err)
	require.True(t, again.Replayed)
	require.Equal(t, "b", again.Subject)
	require.Equal(t, 1, b.rows("saga_states"))
}

func TestACommandForAnOldVersionIsRefused(t *testing.T) {
	b := newBench(t, nil)
	b.must("a", add{1})
	b.must("a", add{1})
	_, err := b.Submit(t.Context(), saga.Command{Subject: "a", Data: add{1}, IfVersion: 1})
	require.ErrorIs(t, err, saga.ErrStale)
	require.Equal(t, 2, b.sum("a"))
}

func TestADeadLetterIsKeptOnceAndCanBeRedriven(t *testing.T) {
	b := newBench(t, nil)
	poison, garbage := b.record("2", "a", panics), []byte("\x00\xff not JSON")
	b.feed(b.record("1", "a", 10), poison, poison, garbage, garbage, b.record("3", "a", 10))
	require.Equal(t, 20, b.sum("a"))
	require.Equal(t, 2, b.rows("inbox"))
	cases, err := b.Cases(t.Context(), saga.CaseFilter{Open: true})
	require.NoError(t, err)
	require.Len(t, cases, 2)
	if cases[0].Subject == "" {
		slices.Reverse(cases)
	}
	decide := func(c saga.Case, action string) (saga.Case, error) {
		return b.Resolve(t.Context(), saga.Resolution{CaseID: c.ID, Action: action, By: "night shift"})
	}

	discarded, err := decide(cases[1], saga.ActionDiscard)
	require.NoError(t, err)
	require.Equal(t, garbage, discarded.Record)
	require.Equal(t, "night shift", discarded.By)
	_, err = decide(cases[1], saga.ActionDiscard)
	require.ErrorIs(t, err, saga.ErrDecided)
	_, err = decide(cases[0], saga.ActionDiscard)
	require.ErrorContains(t, err, "readable event of a")
	_, err = decide(cases[0], saga.ActionRedrive)
	require.ErrorContains(t, err, "still fails")
	b.mended.Store(true)
	_, err = decide(cases[0], saga.ActionRedrive)
	require.NoError(t, err)

	b.feed(poison, garbage)
	require.Equal(t, 20+panics, b.sum("a"))
	require.Equal(t, 2, b.rows("saga_cases"))
}

func TestFailedCallsAreRetriedUntilExhausted(t *testing.T) {
	b := newBench(t, func() error { return errors.New("no \x00 answer") })
	b.must("a", dial{})
	require.Equal(t, 2, b.done("a").Failures)
	journal, err := b.Journal(t.Context(), "a", 0, 10)
	require.NoError(t, err)
	last := journal[len(journal)-1]
	require.Equal(t, []string{"far", `no \0 answer`}, []string{last.Answered, last.LastError})
	require.Equal(t, 3, last.Attempts)
	require.Zero(t, b.rows("saga_due"))
}

func TestCallsBeyondTheLimitWaitTheirTurn(t *testing.T) {
	var running, made atomic.Int64
	release := make(chan struct{})
	b := newBench(t, func() error {
		defer running.Add(-1)
		if made.Add(1); running.Add(1) > 4 {
			return errors.New("too many calls at once")
		}
		<-release
		return nil
	})
	for n := range 100 {
		b.must(fmt.Sprint(n), dial{})
	}
	close(release)
	for n := range 100 {
		require.Zero(t, b.done(fmt.Sprint(n)).Failures)
	}
	require.EqualValues(t, 100, made.Load())
	require.Zero(t, b.rows("saga_due"))
}

func TestADeadlineOutlivesARestartAndTheLatestOneCounts(t *testing.T) {
	b := newBench(t, nil)
	b.must("sooner", wake{time.Hour})
	b.must("sooner", wake{300 * time.Millisecond})
	b.must("later", wake{200 * time.Millisecond})
	b.must("later", wake{time.Hour})
	b.stop()

	b = startBench(t, b.db, nil)
	b.done("sooner")
	listed, err := b.List(t.Context(), saga.Listing{Labels: []string{"sleeping", "done"}, Falling: true})
	require.NoError(t, err)
	require.Len(t, listed, 2)
	require.Equal(t, []string{"sooner", "later"}, []string{listed[0].Subject, listed[1].Subject})
	require.Greater(t, time.Until(listed[1].State.Deadline), 50*time.Minute)
	require.Equal(t, 1, b.rows("saga_due"))
}

func TestAWaitEndsOnAnotherReplicasChange(t *testing.T) {
	first := newBench(t, nil)
	second := startBench(t, first.db, nil)
	first.must("a", add{1})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	go func() {
		for ctx.Err() == nil && second.Stats().Inputs == 0 {
			time.Sleep(time.Millisecond)
		}
		_, _ = first.submit("a", reply{}) // The wait below fails if this does.
	}()
	result, err := second.Submit(ctx, saga.Command{Subject: "a", Data: add{1}, Wait: time.Hour})
	require.NoError(t, err)
	require.Equal(t, saga.Phase("done"), result.State.Phase)
}

func TestAnUnreadableStateDoesNotBlockOtherDeadlines(t *testing.T) {
	b := newBench(t, nil)
	b.must("broken", wake{time.Hour})
	_, err := b.db.Exec(t.Context(), `UPDATE saga_states SET state = '{'; UPDATE saga_due SET at = '2020-01-01'`)
	require.NoError(t, err)
	b.must("sound", wake{time.Millisecond})
	b.done("sound")
	require.Eventually(t, func() bool { return b.rows("saga_cases WHERE subject = 'broken'") == 1 }, time.Minute, 5*time.Millisecond)
}

func TestLineBreaksInAnInputStayInItsOwnEntry(t *testing.T) {
	b := newBench(t, nil)
	b.feed([]byte("{\"specversion\":\"1.0\",\"id\":\"1\",\"source\":\"feed\",\"type\":\"add\",\"subject\":\"a\\nb\",\"data\":{\n\"N\":\n7\n}}"))
	_, err := b.Submit(t.Context(), saga.Command{Subject: "a\nb", Data: add{1}, Note: "one\ntwo"})
	require.NoError(t, err)
	journal, err := b.Journal(t.Context(), "a\nb", 0, 10)
	require.NoError(t, err)
	require.Len(t, journal, 2)
	require.JSONEq(t, `{"N":7}`, string(journal[0].Data))
	require.Equal(t, "one\ntwo", journal[1].Note)
}
