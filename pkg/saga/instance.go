package saga

import (
	"fmt"
	"time"

	"github.com/goccy/go-json"
)

// Snapshot is a subject as it was committed. Its State must not be changed.
type Snapshot[S any] struct {
	Subject string
	// Version is the number of the subject's last journal entry; 0 if it has none.
	Version int64
	State   *State[S]
}

// stored is the JSON in a row of saga_states: the table's state, and what the
// runtime needs to carry out its effects.
type stored[S any] struct {
	State[S]
	Version int64 `json:"version"`
	// Published numbers the subject's events, which keeps their ids stable.
	Published int64 `json:"published,omitempty"`
	// Due is the time in the subject's row of saga_due, in Unix milliseconds. It
	// may be earlier than needed: a look that comes early costs less than moving the row.
	Due int64 `json:"due,omitempty"`

	// Call numbers the calls, so that the answer to an abandoned one is dropped.
	Call int64 `json:"call,omitempty"`
	// CallAt is when the call may start or, once it is Running, when its lease ends.
	CallAt  int64 `json:"call_at,omitempty"`
	Running bool  `json:"running,omitempty"`
	// Attempts have failed in this phase, the last with LastError.
	Attempts  int    `json:"attempts,omitempty"`
	LastError string `json:"last_error,omitempty"`

	// Trace is the W3C traceparent of the last step that was traced.
	Trace string `json:"trace,omitempty"`
}

func (s *stored[S]) decode(subject string, text []byte) error {
	if err := json.Unmarshal(text, s); err != nil {
		return fmt.Errorf("%w: the stored state of %s is unreadable: %w", errCannotApply, subject, err)
	}
	return nil
}

// wanted returns when the subject next needs a look, or 0.
func (s *stored[S]) wanted() int64 {
	if s.Deadline.IsZero() {
		return s.CallAt
	}
	deadline := max(s.Deadline.Add(time.Millisecond-1).UnixMilli(), 1)
	if s.CallAt == 0 {
		return deadline
	}
	return min(deadline, s.CallAt)
}

// row is what a row of saga_states has beside its state. It is zero if there is none.
type row struct {
	// writer is its xmin: the transaction that wrote it. Any change, by anyone, gives it another.
	writer uint32
	label  string
	page   int64
}

func (r row) exists() bool { return r.writer != 0 }

// instance is a subject within one transaction.
type instance[S any] struct {
	stored[S]
	subject string
	// row is as it was loaded.
	row

	// changed says that the row must be written, and journalled that it is on this transaction's page.
	changed, journalled bool
	// looked says that the subject's row of saga_due has come up.
	looked bool
	// first says that its call goes ahead of the backlog: it comes from there, or follows an answer.
	first bool
}

// checkable reports whether a write can check a guess about the subject. One that stays absent has no write.
func (i *instance[S]) checkable() bool { return i.exists() || i.changed }

func (i *instance[S]) snapshot() Snapshot[S] {
	return Snapshot[S]{Subject: i.subject, Version: i.Version, State: &i.State}
}
