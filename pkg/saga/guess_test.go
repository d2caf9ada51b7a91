package saga

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/backstep/backstep/pkg/events"
)

// appendText adds to a subject's text, so that a lost or repeated input shows. It is ignored once the text ends in a full stop.
type appendText struct{ Text string }

func (appendText) EventType() string { return "append" }

// trustingDesk has a Share that lets it guess.
func trustingDesk(t *testing.T) *desk {
	d := newDesk(t)
	d.service.Queries = func(*Work[string]) bool { return false }
	return d
}

func (d *desk) trust() {
	d.hunches = hunches{streaks: map[string]int{"append": trustedStreak, "write": trustedStreak}}
}

// guessAt settles jobs as one batch that starts with a guess.
func (d *desk) guessAt(t *testing.T, jobs ...*job[string]) {
	for _, j := range jobs {
		j.settled = func() {}
	}
	d.trust()
	d.settle(t.Context(), jobs)
}

func appending(subject, text string) *job[string] {
	return &job[string]{Command: Command{Subject: subject, Data: appendText{text}}}
}

func (d *desk) text(t *testing.T, subject string) string {
	found, err := d.Get(t.Context(), subject)
	require.NoError(t, err)
	return found.State.Data
}

// edit changes a subject's text behind the runtime's back.
const edit = `UPDATE saga_states SET state = jsonb_set(state::jsonb, '{data}', to_jsonb($2::text)) WHERE subject = $1`

func TestGuessesStartAfterAStreakAndTakeOneRoundTrip(t *testing.T) {
	d := trustingDesk(t)
	for n := range trustedStreak + 3 {
		before := d.roundTrips.Load()
		require.NoError(t, d.together(t.Context(), Command{Subject: "a", Data: appendText{"x"}, Key: fmt.Sprint(n), Fingerprint: []byte("f")})[0])
		switch taken := d.roundTrips.Load() - before; {
		case n < trustedStreak:
			require.GreaterOrEqual(t, taken, int64(2))
		case n > trustedStreak: // The first prepares its statements.
			require.EqualValues(t, 1, taken)
		}
	}
	journal, err := d.Journal(t.Context(), "a", 0, 100)
	require.NoError(t, err)
	require.Len(t, journal, trustedStreak+3)
}

func TestAWrongGuessStoresNothingAndEndsTheTrust(t *testing.T) {
	d := trustingDesk(t)
	d.guessAt(t, appending("a", "1"))
	_, err := d.config.DB.Exec(t.Context(), edit, "a", "edited")
	require.NoError(t, err)
	d.guessAt(t, appending("a", "2"), appending("b", "3"))
	require.Equal(t, "edited2", d.text(t, "a"))
	require.Equal(t, "3", d.text(t, "b"))
	require.False(t, d.mayGuess([]*job[string]{appending("a", "")}))
}

func TestAnInputIsNotIgnoredOrRefusedOnAGuess(t *testing.T) {
	d := trustingDesk(t)
	d.guessAt(t, appending("remembered", "."), appending("forgotten", "1"))
	_, err := d.config.DB.Exec(t.Context(), edit, "remembered", "open")
	require.NoError(t, err)
	d.guessAt(t, appending("remembered", "2"))
	require.Equal(t, "open2", d.text(t, "remembered"))

	d.memory.forget("forgotten")
	versioned := appending("forgotten", "2")
	versioned.IfVersion = 1
	d.guessAt(t, versioned)
	require.NoError(t, versioned.err)
	require.Equal(t, "12", d.text(t, "forgotten"))

	d.guessAt(t, &job[string]{Command: Command{Subject: "refused", Data: write{}}})
	_, err = d.Get(t.Context(), "refused")
	require.ErrorIs(t, err, ErrNotFound)
}

func TestAGuessThatWaitsForARowSeesItsChange(t *testing.T) {
	d := trustingDesk(t)
	d.guessAt(t, appending("a", "1"))
	other, err := d.config.DB.Begin(t.Context())
	require.NoError(t, err)
	_, err = other.Exec(t.Context(), edit, "a", "theirs")
	require.NoError(t, err)
	settled := make(chan struct{})
	go func() { d.guessAt(t, appending("a", "2")); close(settled) }()
	require.Eventually(t, func() (waiting bool) {
		return d.config.DB.QueryRow(t.Context(), `SELECT count(*) > 0 FROM pg_stat_activity
			WHERE datname = current_database() AND wait_event_type = 'Lock'`).Scan(&waiting) == nil && waiting
	}, time.Minute, time.Millisecond)
	require.NoError(t, other.Commit(t.Context()))
	<-settled
	require.Equal(t, "theirs2", d.text(t, "a"))
}

func TestNothingIsRememberedFromBeforeARestore(t *testing.T) {
	d := trustingDesk(t)
	d.guessAt(t, appending("a", "lost"))
	_, err := d.config.DB.Exec(t.Context(), `TRUNCATE saga_states`)
	require.NoError(t, err)
	d.session.Reset()
	d.guessAt(t, appending("a", "new"))
	require.Equal(t, "new", d.text(t, "a"))
}

func TestAGuessWhoseAnswerIsLostIsNotRunAgain(t *testing.T) {
	d := trustingDesk(t)
	d.loseCommit.Store(true)
	lost := appending("a", "1")
	d.guessAt(t, lost)
	require.ErrorIs(t, lost.err, ErrUnavailable)
	d.guessAt(t, appending("a", "2"))
	require.Equal(t, "12", d.text(t, "a"))
}

// Two replicas always guess, at batches full of repeated events and keys for a few subjects.
func TestGuessingGivesWhatLoadingWould(t *testing.T) {
	first := trustingDesk(t)
	replicas := []*desk{first, first.replica(t)}
	random := rand.New(rand.NewPCG(1, 2))
	want, seen := map[string]string{}, map[int]bool{}
	for round := range 300 {
		var jobs []*job[string]
		for range 1 + random.IntN(3) {
			n := random.IntN(2000)
			subject, text := fmt.Sprint(n%20), fmt.Sprint(n, " ")
			next := appending(subject, text)
			if n%2 == 0 {
				next.event = &events.Event{ID: text}
			} else {
				next.Key, next.Fingerprint = text, []byte(text)
			}
			if jobs = append(jobs, next); !seen[n] {
				want[subject], seen[n] = want[subject]+text, true
			}
		}
		replicas[round/25%2].guessAt(t, jobs...)
		for _, j := range jobs {
			require.NoError(t, j.err)
		}
	}
	for subject, text := range want {
		require.Equal(t, text, first.text(t, subject))
		journal, err := first.Journal(t.Context(), subject, 0, 1000)
		require.NoError(t, err)
		require.Len(t, journal, strings.Count(text, " "))
	}
}

func TestMemoryIsBounded(t *testing.T) {
	var m memory
	for n := range 100_000 {
		m.keep(fmt.Sprint(n%30_000), row{writer: 1}, make([]byte, n%700))
	}
	held := 0
	for _, generation := range []map[string]recollection{m.young, m.old} {
		for _, known := range generation {
			held += known.cost()
		}
	}
	require.LessOrEqual(t, held, maxBatchBytes)
	_, found := m.recall(fmt.Sprint(99_999 % 30_000))
	require.True(t, found)
}
