package saga

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/backstep/backstep/internal/bell"
)

// Wait returns a subject once its state is one that the service's Awaited wants,
// or as it stands after limit. It wakes on the change, whichever replica makes it.
func (r *Runtime[S]) Wait(ctx context.Context, subject string, limit time.Duration) (Snapshot[S], error) {
	watching := r.waiters.add(subject)
	defer r.waiters.remove(watching)
	current, err := r.Get(ctx, subject)
	if err != nil {
		return current, err
	}
	return r.await(ctx, watching, current, limit)
}

// await waits from current on. watching was added before current was read, so no change is missed.
func (r *Runtime[S]) await(ctx context.Context, watching *waiter[S], current Snapshot[S], limit time.Duration) (Snapshot[S], error) {
	if limit <= 0 || r.service.Awaited == nil {
		return current, nil
	}
	timeout := time.NewTimer(limit)
	defer timeout.Stop()
	for last := false; !last && !r.service.Awaited(current.State); {
		select {
		case <-watching.woken:
		case <-timeout.C:
			last = true
		case <-r.stopping:
			last = true
		case <-ctx.Done():
			return current, ctx.Err()
		}
		if told := watching.told.Swap(nil); told != nil && told.Version > current.Version {
			current = *told
		} else if read, err := r.Get(ctx, current.Subject); err == nil {
			current = read // If it cannot be read, what is known to be committed still stands.
		}
	}
	return current, nil
}

// waiter is one caller that waits for a subject. Woken without being told, it reads the subject itself.
type waiter[S any] struct {
	subject string
	woken   bell.Bell
	told    atomic.Pointer[Snapshot[S]]
}

type waiters[S any] struct {
	mutex     sync.Mutex
	bySubject map[string][]*waiter[S]

	// announce has subjects to tell the other replicas of, once peers is set.
	// overflowed says that some did not fit.
	announce          chan string
	peers, overflowed atomic.Bool
}

func (w *waiters[S]) add(subject string) *waiter[S] {
	added := &waiter[S]{subject: subject, woken: bell.New()}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.bySubject[subject] = append(w.bySubject[subject], added)
	return added
}

func (w *waiters[S]) remove(gone *waiter[S]) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	left := slices.DeleteFunc(w.bySubject[gone.subject], func(other *waiter[S]) bool { return other == gone })
	if w.bySubject[gone.subject] = left; len(left) == 0 {
		delete(w.bySubject, gone.subject)
	}
}

// tell passes on a change that this replica has committed or, with nil, may have.
func (w *waiters[S]) tell(subject string, changed *Snapshot[S]) {
	w.wake(subject, changed)
	if w.peers.Load() {
		select {
		case w.announce <- subject:
		default:
			w.overflowed.Store(true)
		}
	}
}

func (w *waiters[S]) wake(subject string, told *Snapshot[S]) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for _, waiting := range w.bySubject[subject] {
		waiting.told.Store(told)
		waiting.woken.Ring()
	}
}

func (w *waiters[S]) wakeAll() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for _, some := range w.bySubject {
		for _, waiting := range some {
			waiting.woken.Ring()
		}
	}
}
