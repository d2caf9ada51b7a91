package inventory

import (
	"context"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/backstep/backstep/pkg/events/shop"
	"github.com/backstep/backstep/pkg/saga"
)

const (
	// plenty is more than any batch can want.
	plenty = 1 << 62
	// maxScarce bounds the SKUs that are remembered as scarce.
	maxScarce = 20_000
)

// stockroom gives each batch its shelf. The table folds the orders over it one by
// one, and each SKU is written once, so a SKU that every order wants costs less than many.
//
// A batch that only takes stock, and none that is known to be scarce, need not read
// it. It assumes plenty, and the table's CHECK refuses the write if there is not enough.
type stockroom struct {
	// scarce are SKUs that had less available than was wanted, when last read.
	scarce map[string]bool
}

func (r *stockroom) queries(step *saga.Work[Hold]) bool {
	switch step.Input.(type) {
	case shop.PaymentCaptured, shop.OrderConfirmed, shop.PaymentDeclined:
		return false
	case shop.OrderPlaced, shop.PaymentAuthorized:
		items, _ := itemsOf(step)
		return slices.ContainsFunc(items, func(item shop.Item) bool { return r.scarce[item.SKU] })
	default:
		return true
	}
}

func (r *stockroom) share(ctx context.Context, tx *pgx.Conn, work []*saga.Work[Hold]) (save func(*pgx.Batch), err error) {
	wanted, asking := wantedSKUs(work)
	shelf := Shelf{}
	if tx == nil {
		for sku := range wanted {
			shelf[sku] = &Level{OnHand: plenty}
		}
	} else if len(wanted) > 0 {
		if shelf, err = lockShelf(ctx, tx, slices.Collect(maps.Keys(wanted)), asking); err != nil {
			return nil, err
		}
		r.note(wanted, shelf)
	}
	for _, step := range work {
		step.State.Data.Shelf = shelf
	}
	return shelf.saver(), nil
}

func (r *stockroom) note(wanted map[string]int64, shelf Shelf) {
	if len(r.scarce) > maxScarce {
		clear(r.scarce)
	}
	for sku, quantity := range wanted {
		if level := shelf[sku]; level == nil || level.Available() < quantity {
			r.scarce[sku] = true
		} else {
			delete(r.scarce, sku)
		}
	}
}

// wantedSKUs returns the most that one order has of each SKU that may move, and the SKUs that may need a substitute.
func wantedSKUs(work []*saga.Work[Hold]) (wanted map[string]int64, asking []string) {
	moving := make(map[string]bool, len(work))
	for _, step := range work {
		switch step.Input.(type) {
		case shop.OrderConfirmed, shop.PaymentDeclined:
		case shop.OrderPlaced:
			moving[step.Subject] = moving[step.Subject] || step.State.Data.Authorized
		default:
			moving[step.Subject] = true
		}
	}
	wanted, ask := map[string]int64{}, map[string]bool{}
	for _, step := range work {
		if !moving[step.Subject] {
			continue
		}
		items, asks := itemsOf(step)
		for _, item := range items {
			if wanted[item.SKU] = max(wanted[item.SKU], item.Quantity); asks && step.State.Phase == Waiting {
				ask[item.SKU] = true
			}
		}
	}
	return wanted, slices.Collect(maps.Keys(ask))
}

func itemsOf(step *saga.Work[Hold]) (items []shop.Item, asks bool) {
	if placed, ok := step.Input.(shop.OrderPlaced); ok && step.State.Data.Items == nil {
		return placed.Items, placed.Ask
	}
	return step.State.Data.Items, step.State.Data.Ask
}

// lockShelf locks skus and the substitutes of asking, in the one order that every writer uses.
func lockShelf(ctx context.Context, tx saga.Querier, skus, asking []string) (Shelf, error) {
	rows, _ := tx.Query(ctx, `SELECT sku, on_hand, held, allocated, substitutes FROM stock
		WHERE sku = ANY($1::text[] || ARRAY(SELECT unnest(substitutes) FROM stock WHERE sku = ANY($2)))
		ORDER BY sku FOR UPDATE`, skus, asking)
	shelf := make(Shelf, len(skus))
	var sku string
	var level Level
	_, err := pgx.ForEachRow(rows, []any{&sku, &level.OnHand, &level.Held, &level.Allocated, &level.Substitutes}, func() error {
		shelf[sku] = new(level)
		return nil
	})
	return shelf, err
}

// saver returns a function that queues the changes made since now. It adds them to the
// stored counts, in the order of lockShelf, and fails if a SKU has no row. ANY forces a
// lookup for each SKU, even in a plan that was made while there were few.
func (shelf Shelf) saver() func(*pgx.Batch) {
	skus := slices.Sorted(maps.Keys(shelf))
	before := make([]Level, len(skus))
	for n, sku := range skus {
		before[n] = *shelf[sku]
	}
	return func(batch *pgx.Batch) {
		var changed []string
		var onHand, held, allocated []int64
		for n, sku := range skus {
			was, is := &before[n], shelf[sku]
			if is.OnHand != was.OnHand || is.Held != was.Held || is.Allocated != was.Allocated {
				changed, onHand = append(changed, sku), append(onHand, is.OnHand-was.OnHand)
				held, allocated = append(held, is.Held-was.Held), append(allocated, is.Allocated-was.Allocated)
			}
		}
		if len(changed) > 0 {
			batch.Queue(`WITH saved AS (
					UPDATE stock SET on_hand = on_hand + more_on_hand, held = held + more_held, allocated = allocated + more_allocated
					FROM (SELECT unnest($1::text[]), unnest($2::bigint[]), unnest($3::bigint[]), unnest($4::bigint[]))
						change (sku, more_on_hand, more_held, more_allocated)
					WHERE stock.sku = ANY(ARRAY[change.sku]) RETURNING true)
				SELECT saga_stale() FROM saved HAVING count(*) <> cardinality($1)`, changed, onHand, held, allocated)
		}
	}
}
