package payments

import (
	"context"
	"errors"
	"time"

	"github.com/backstep/backstep/internal/service"
	"github.com/backstep/backstep/pkg/events"
	"github.com/backstep/backstep/pkg/saga"
)

// Config sets up the payments service.
type Config struct {
	service.Config `embed:"" set:"name=PAYMENTS" set:"port=8082"` //nolint:staticcheck // kong repeats a key.

	Stripe       StripeSettings    `embed:""`
	Reconcile    ReconcileSettings `embed:""`
	ApproveAbove int64             `env:"BACKSTEP_APPROVE_ABOVE" help:"A cancellation's refund above this many minor units waits for an operator. 0 means that none does."`

	// Provider, if set, is called instead of Stripe.
	Provider Provider `kong:"-"`
}

// StripeSettings is [StripeConfig] as flags and variables.
type StripeSettings struct {
	URL     string        `name:"stripe-url" env:"BACKSTEP_STRIPE_URL" help:"The sandbox's address. Leave it empty for Stripe itself."`
	Key     string        `name:"stripe-key" env:"BACKSTEP_STRIPE_KEY" help:"A secret or restricted API key."`
	KeyFile string        `name:"stripe-key-file" env:"BACKSTEP_STRIPE_KEY_FILE" help:"A file that holds the key."`
	Rate    int           `name:"stripe-rate" env:"BACKSTEP_STRIPE_RATE" help:"The most calls a second from this process. 0 means Stripe's own limits, and -1 no limit."`
	Timeout time.Duration `name:"stripe-timeout" env:"BACKSTEP_STRIPE_TIMEOUT" default:"8s" help:"How long one call may take."`
}

// Config reads the key.
func (s StripeSettings) Config() (StripeConfig, error) {
	key, err := service.Secret(s.Key, s.KeyFile)
	if err == nil && key == "" {
		err = errors.New("no provider key is set; give --stripe-key-file or BACKSTEP_STRIPE_KEY")
	}
	return StripeConfig{URL: s.URL, Key: key, Rate: s.Rate, Timeout: s.Timeout}, err
}

// Run serves payments until ctx ends, then drains.
func Run(ctx context.Context, config Config) error {
	if err := service.Defaults(&config); err != nil {
		return err
	}
	if config.Reconcile.Window <= 0 {
		return errors.New("--reconcile-window must be above 0")
	}
	provider := config.Provider
	if provider == nil {
		stripe, err := config.Stripe.Config()
		if err != nil {
			return err
		}
		if stripe.Logger, err = config.NewLogger(); err != nil {
			return err
		}
		provider, config.ProviderKey = NewStripe(stripe), stripe.Key
	}
	return service.Run(ctx, config.Config, saga.Service[Payment]{
		Table: Rules{ApproveAbove: config.ApproveAbove}.Table(), Migrations: migrations, Brief: []saga.Phase{Authorized},
		Share: shareClaims, Queries: func(step *saga.Work[Payment]) bool { return shopIntentOf(step) != "" },
		Perform: func(ctx context.Context, orderID string, state saga.State[Payment]) (events.Data, error) {
			return Perform(ctx, provider, orderID, state)
		},
	}, func(host *service.Host[Payment]) error {
		routes{host}.mount()
		host.Reconcile(config.Reconcile.Schedule, &comparer{host: host, provider: provider, settings: config.Reconcile, pace: reconcilePace(config.Stripe.Rate)})
		return nil
	})
}
