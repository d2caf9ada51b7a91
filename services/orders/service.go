package orders

import (
	"context"

	"github.com/backstep/backstep/internal/api"
	"github.com/backstep/backstep/internal/service"
	"github.com/backstep/backstep/pkg/events"
	"github.com/backstep/backstep/pkg/events/shop"
	"github.com/backstep/backstep/pkg/saga"
)

// Config sets up the orders service.
type Config struct {
	service.Config `embed:"" set:"name=ORDERS" set:"port=8081"` //nolint:staticcheck // kong repeats a key.

	MaxPending int64 `env:"BACKSTEP_MAX_PENDING" default:"50000" help:"The most orders that may be on their way to confirmation. Fewer are admitted while they finish slowly."`

	Webhook WebhookSettings `embed:""`
}

// Run serves orders until ctx ends, then drains.
func Run(ctx context.Context, config Config) error {
	if err := service.Defaults(&config); err != nil {
		return err
	}
	rules := Rules{Deadline: config.Timing.OrderDeadline, UndoDeadline: config.Timing.UndoDeadline}
	routes := &routes{}
	return service.Run(ctx, config.Config, saga.Service[Order]{
		Table: rules.Table(), Migrations: migrations, Label: label, Passing: passing, Awaited: awaited,
		Patient: []events.Data{shop.PaymentAuthorized{}},
		Share:   storeRequests, Queries: func(*saga.Work[Order]) bool { return false },
		Decide: func(ctx context.Context, reported saga.Case, action string) error {
			return decideWebhooks(ctx, routes.host.Pool, reported, action)
		},
	}, func(host *service.Host[Order]) error {
		routes.host, routes.admission = host, newAdmission(host, rules.Deadline, config.MaxPending)
		routes.mount()
		return mountWebhooks(ctx, host, config)
	})
}

func awaited(state *saga.State[Order]) bool {
	status := Status(state)
	return status.Resting() || status.NeedsPerson()
}

func (r *routes) countOrders(ctx context.Context, status *api.Status) error {
	counts, err := r.host.Counts(ctx)
	status.Orders = map[api.OrderStatus]int64{}
	for _, each := range api.OrderStatuses {
		status.Orders[each] = 0
		for _, label := range labelsOf(each) {
			status.Orders[each] += counts[label]
		}
	}
	return err
}
