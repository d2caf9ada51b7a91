package orders

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/backstep/backstep/internal/bell"
	"github.com/backstep/backstep/internal/service"
	"github.com/backstep/backstep/pkg/idempotency"
	"github.com/backstep/backstep/pkg/outbox"
)

const (
	// readingLife is how long one reading of the backlog is used.
	readingLife = 200 * time.Millisecond
	// readingLimit is how long a request waits for a database that does not answer.
	readingLimit = 2 * time.Second
	// slowestOrder is the time per order at the slowest pace that we plan for:
	// three calls at a fifth of Stripe's limit for test keys.
	slowestOrder = 600 * time.Millisecond
	minPending   = 500
	// lookupRate is how many requests a second, while there is no room, are
	// examined in case they repeat one that was accepted.
	lookupRate = 100
)

// admission refuses new orders that could not finish in time. The backlog may be
// as large as the slowest pace clears within the deadline, or as the present pace
// clears in a few seconds.
type admission struct {
	host       *service.Host[Order]
	deadline   time.Duration
	maxPending int64
	lookups    *rate.Limiter

	// room is how many more orders fit, and outboxOld whether Kafka has been away too long.
	room      atomic.Int64
	outboxOld atomic.Bool
	readAt    atomic.Pointer[time.Time]

	wanted  bell.Bell
	reading sync.Mutex
	// passed is how many orders had left the backlog at the last reading, and pace how many do so each second.
	passed int64
	pace   float64
}

func newAdmission(host *service.Host[Order], deadline time.Duration, maxPending int64) *admission {
	a := &admission{host: host, deadline: deadline, maxPending: maxPending, lookups: rate.NewLimiter(lookupRate, 10*lookupRate), wanted: bell.New()}
	host.Go(a.renewWhenWanted)
	a.readAt.Store(&time.Time{})
	return a
}

// shed refuses a flood before its bodies are read, so that refusals leave the
// processor to the orders under way. The few that it lets by keep the reading fresh.
func (a *admission) shed() (cause string) {
	if cause = a.refusal(a.room.Load() - 1); cause != "" && a.lookups.Allow() {
		return ""
	}
	return cause
}

// admit takes room for an order. A request whose key is used adds no order, and needs none.
func (a *admission) admit(ctx context.Context, key string) error {
	// A reading that is merely slow does not turn an order away while the last one shows room.
	if err := a.refresh(ctx); err != nil && a.room.Load() <= 0 {
		return err
	}
	cause := a.refusal(a.room.Add(-1))
	if cause == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, readingLimit)
	defer cancel()
	if used, err := idempotency.Used(ctx, a.host.Pool, key); used || err != nil {
		return err
	}
	return service.Later(http.StatusTooManyRequests, cause)
}

// refusal says why an order that would leave so much room cannot be taken, if it cannot.
func (a *admission) refusal(roomLeft int64) string {
	switch {
	case a.outboxOld.Load():
		return "events have not reached Kafka for some time, so a new order could not finish"
	case roomLeft < 0:
		return "too many orders are pending to finish another in time; send it again shortly"
	default:
		return ""
	}
}

// refresh keeps the reading new. A request waits for it only if the last one is
// much too old, or shows little room: a reading misses an order that commits beside it.
func (a *admission) refresh(ctx context.Context) error {
	age := a.age()
	tooOld, refusing := age > 10*readingLife, a.refusal(a.room.Load()-1) != ""
	switch {
	case age < readingLife:
		return nil
	case !tooOld && !refusing && a.room.Load() > minPending:
		a.wanted.Ring()
		return nil
	case tooOld && refusing:
		a.reading.Lock()
	case !a.reading.TryLock():
		return nil
	}
	defer a.reading.Unlock()
	return a.renew(ctx)
}

// renewWhenWanted takes the readings that no request waits for.
func (a *admission) renewWhenWanted(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-a.wanted:
			a.reading.Lock()
			_ = a.renew(ctx) // The last reading stands.
			a.reading.Unlock()
		}
	}
}

func (a *admission) age() time.Duration { return time.Since(*a.readAt.Load()) }

func (a *admission) renew(ctx context.Context) error {
	if a.age() < readingLife {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), readingLimit)
	defer cancel()
	err := a.read(ctx, a.age())
	a.readAt.Store(new(time.Now()))
	return err
}

func (a *admission) read(ctx context.Context, elapsed time.Duration) error {
	counts, err := a.host.Counts(ctx)
	if err != nil {
		return fmt.Errorf("count the pending orders: %w", err)
	}
	age, err := outbox.Age(ctx, a.host.Pool)
	if err != nil {
		return err
	}
	var pending, passed int64
	for label, count := range counts {
		if label == stalled || slices.Contains(passing, label) {
			pending += count
		} else {
			passed += count
		}
	}
	weight := min(1, elapsed.Seconds()/2)
	a.pace += weight * (float64(passed-a.passed)/elapsed.Seconds() - a.pace)
	a.passed = passed

	horizon := min(a.deadline/8, 5*time.Second)
	limit := max(minPending, int64(a.deadline/slowestOrder), int64(a.pace*horizon.Seconds()))
	a.room.Store(min(limit, a.maxPending) - pending)
	a.outboxOld.Store(age > a.deadline/2)
	return nil
}
