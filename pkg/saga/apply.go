package saga

import (
	"errors"
	"fmt"
	"slices"

	"github.com/backstep/backstep/pkg/events"
)

// ErrRefused marks an input that was turned down and changed nothing. The error
// also wraps the row's Refuse, [ErrDecided] or [ErrNoSuchAction].
var ErrRefused = errors.New("refused")

// maxAlways stops rows on Always that keep each other firing.
const maxAlways = 32

type refusal struct{ error }

func (r refusal) Unwrap() []error { return []error{r.error, ErrRefused} }

// Apply is the whole of a service's logic: it changes state as the rows say
// and returns the effects that they asked for. It does no I/O.
//
// After an error that wraps [ErrRefused], state is as it was. Any other error
// is a fault in the table, and state must be thrown away.
func (t *Table[S]) Apply(state *State[S], in Input) (Outcome, error) {
	step := &Step[S]{State: state, Subject: in.Subject, Input: in.Data, Now: in.Now, service: t.Service.Name, passed: in.Passed}
	decision, decided := in.Data.(Decision)
	if decided {
		if err := decision.against(state.Cases); err != nil {
			return Outcome{}, refusal{err}
		}
		step.Input = decision
	}
	if in.Answer {
		step.Answered = state.Calling
	}

	row := t.match(step, in.Data)
	switch {
	case row == nil:
		return Outcome{}, fmt.Errorf("%s has no row for %s in phase %s", t.Service.Name, in.Data.EventType(), state.Phase)
	case row.Refuse != nil:
		return Outcome{}, refusal{row.Refuse}
	}

	// An answer, a deadline or a decision is used up even by a row that ignores it.
	_, due := in.Data.(DeadlinePassed)
	switch {
	case in.Answer:
		state.Calling = ""
	case due:
		step.ClearDeadline()
	case decided:
		step.closeCases(func(open OpenCase) bool { return open.ID == decision.CaseID }, decision)
	case row.Ignore != "":
		return Outcome{Ignored: row.Ignore}, nil
	}
	step.outcome.Changed, step.outcome.Ignored = true, row.Ignore

	for fired := 0; row != nil; row, fired = t.match(step, Always), fired+1 {
		if fired > maxAlways {
			return Outcome{}, fmt.Errorf("%s: rows on Always keep firing in phase %s", t.Service.Name, state.Phase)
		}
		step.outcome.Rows = append(step.outcome.Rows, row.position)
		if row.To != "" && row.To != state.Phase {
			state.Phase = row.To
			step.outcome.Path = append(step.outcome.Path, row.To)
		}
		if row.Do != nil {
			row.Do(step)
		}
	}
	return step.outcome, t.mayPublish(step.outcome.Events)
}

func (t *Table[S]) match(step *Step[S], on events.Data) *Row[S] {
	for _, row := range t.rowsOn(on.EventType()) {
		if row.covers(step.Phase) && (row.If == nil || row.If(step)) {
			return row
		}
	}
	return nil
}

func (t *Table[S]) mayPublish(emitted []events.Data) error {
	for _, event := range emitted {
		if !includes(t.Service.Events, event) && !includes(caseEvents, event) {
			return fmt.Errorf("%s emitted %s, which is not among its Service's events", t.Service.Name, event.EventType())
		}
	}
	return nil
}

func includes(types []events.Data, data events.Data) bool {
	return slices.ContainsFunc(types, func(like events.Data) bool { return like.EventType() == data.EventType() })
}
