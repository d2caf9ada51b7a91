package outbox

import (
	"context"
	"fmt"
	"time"
)

const (
	leaseLength = 8 * time.Second
	leaseCheck  = 2 * time.Second
)

// lease is a relay's last reading of the lease row. It only saves duplicates: a
// relay that wakes from a freeze and goes on publishing does no harm.
type lease struct {
	held bool
	// shared says that other relays are running, whose commits cannot wake this one.
	shared  bool
	checked time.Time
	// failing is since when every publish has failed, or zero.
	failing time.Time
}

// fresh reports whether the relay holds the lease by a reading that needs no check yet.
func (l lease) fresh() bool { return l.held && time.Since(l.checked) < leaseCheck }

func (r *Relay) checkLease(ctx context.Context) error {
	if time.Since(r.lease.checked) < leaseCheck {
		return nil
	}
	// The fault may be this replica's alone, such as a wrong password. It sits out
	// one check more than the others need to take the lease.
	if r.lease.shared && !r.lease.failing.IsZero() && time.Since(r.lease.failing) > leaseCheck {
		r.resign(ctx)
		r.lease = lease{checked: time.Now().Add(leaseCheck)}
		return nil
	}
	err := r.config.DB.QueryRow(ctx, `
		UPDATE outbox_lease SET
			holder    = CASE WHEN holder = $1 OR until < now() THEN $1 ELSE holder END,
			until     = CASE WHEN holder = $1 OR until < now() THEN now() + $2 ELSE until END,
			wanted_at = CASE WHEN holder = $1 OR until < now() THEN wanted_at ELSE now() END
		RETURNING holder = $1, wanted_at > now() - $2::interval`,
		r.name, leaseLength).Scan(&r.lease.held, &r.lease.shared)
	if err != nil {
		return fmt.Errorf("take the lease: %w", err)
	}
	r.lease.checked = time.Now()
	return nil
}

// resign lets another relay take over without waiting for the lease to run out.
func (r *Relay) resign(ctx context.Context) {
	_, _ = r.config.DB.Exec(ctx, `UPDATE outbox_lease SET until = '-infinity' WHERE holder = $1`, r.name) // It runs out anyway.
}
