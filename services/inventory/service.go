package inventory

import (
	"context"

	"github.com/backstep/backstep/internal/service"
	"github.com/backstep/backstep/pkg/events"
	"github.com/backstep/backstep/pkg/events/shop"
	"github.com/backstep/backstep/pkg/saga"
)

// Config sets up the inventory service.
type Config struct {
	service.Config `embed:"" set:"name=INVENTORY" set:"port=8083"` //nolint:staticcheck // kong repeats a key.

	Reconcile service.Schedule `embed:""`
}

// Run serves inventory until ctx ends, then drains.
func Run(ctx context.Context, config Config) error {
	if err := service.Defaults(&config); err != nil {
		return err
	}
	rules := Rules{Hold: config.Timing.HoldDeadline, Offer: config.Timing.OfferDeadline}
	comparer, stock := &comparer{}, &stockroom{scarce: map[string]bool{}}
	return service.Run(ctx, config.Config, saga.Service[Hold]{
		Table: rules.Table(), Migrations: migrations, Label: label, Passing: []string{labelHeld}, Uncounted: true,
		Share: stock.share, Queries: stock.queries, Decide: comparer.decide, Patient: []events.Data{shop.OrderPlaced{}},
	}, func(host *service.Host[Hold]) error {
		routes{host}.mountStock()
		routes{host}.mountHolds()
		comparer.host = host
		host.Reconcile(config.Reconcile, comparer)
		return nil
	})
}
