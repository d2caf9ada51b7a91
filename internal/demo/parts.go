package demo

import (
	"context"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/backstep/backstep/internal/client"
	"github.com/backstep/backstep/internal/console"
	"github.com/backstep/backstep/internal/sandbox"
	"github.com/backstep/backstep/internal/service"
	"github.com/backstep/backstep/services/inventory"
	"github.com/backstep/backstep/services/orders"
	"github.com/backstep/backstep/services/payments"
)

const (
	sandboxKey = "sk_test_sandbox"
	readyLimit = 2 * time.Minute
)

// runner is one part, ready to run until its context ends.
type runner func(context.Context) error

// part joins a part's Run to its settings, once adjust has had its say.
func part[C any](run func(context.Context, C) error, config C, adjust func(*C)) runner {
	if adjust != nil {
		adjust(&config)
	}
	return func(ctx context.Context) error { return run(ctx, config) }
}

// checkVariables refuses the settings of a real system that would win over the demo's own.
// Services read their other variables, such as deadlines, as usual.
func checkVariables() error {
	for _, name := range []string{
		"BACKSTEP_DATABASE_URL_FILE", "BACKSTEP_STRIPE_KEY_FILE", "BACKSTEP_KAFKA_TLS", "BACKSTEP_KAFKA_CA_FILE", "BACKSTEP_KAFKA_USERNAME",
	} {
		if os.Getenv(name) != "" {
			return fmt.Errorf("%s is set, which is for a real system; unset it to run the demo", name)
		}
	}
	return nil
}

func (d *Demo) startParts(listeners map[string]net.Listener) {
	d.StripeKey = sandboxKey
	d.ShopToken, d.WarehouseToken, d.OperatorToken = service.DemoShopToken, service.DemoWarehouseToken, service.DemoOperatorToken
	shared := func(name, databaseURL string) service.Config {
		return service.Config{
			Listener: listeners[name], DatabaseURL: databaseURL, Tokens: service.DemoTokens, ProviderKey: sandboxKey,
			Kafka: service.Kafka{Brokers: d.Cluster.Brokers, Dial: d.Cluster.Dial, Prefix: d.Prefix}, Logger: d.config.Logger,
		}
	}
	// The sandbox is launched apart, so that it still answers while payments drains.
	d.launch(map[string]runner{"sandbox": part(sandbox.Run, sandbox.Config{
		Listener: listeners["sandbox"], Dir: d.folder.path("sandbox"), Key: sandboxKey, Logger: d.config.Logger,
	}, d.config.Sandbox)})
	d.launch(map[string]runner{
		"orders":    part(orders.Run, orders.Config{Config: shared("orders", d.OrdersDatabaseURL)}, d.config.Orders),
		"inventory": part(inventory.Run, inventory.Config{Config: shared("inventory", d.InventoryDatabaseURL)}, d.config.Inventory),
		"payments": part(payments.Run, payments.Config{
			Config: shared("payments", d.PaymentsDatabaseURL),
			Stripe: payments.StripeSettings{URL: d.StripeURL, Key: sandboxKey, Rate: -1},
		}, d.config.Payments),
		"console": part(console.Run, console.Config{
			Listener: listeners["console"], OrdersURL: d.OrdersURL, PaymentsURL: d.PaymentsURL, InventoryURL: d.InventoryURL,
			Demo: true, SandboxURL: d.StripeURL, SandboxKey: sandboxKey, Logger: d.config.Logger,
		}, nil),
	})
}

// awaitReady returns once the sandbox has loaded its ledger and every service is consuming.
func (d *Demo) awaitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readyLimit)
	defer cancel()
	// A part that failed to start leaves a request to its port unanswered.
	defer context.AfterFunc(d.alive, cancel)()
	services := d.Client(d.OperatorToken)
	for {
		_, err := sandbox.NewClient(d.StripeURL, d.StripeKey).Summary(ctx)
		for _, name := range client.Services {
			if err == nil {
				err = services.Ready(ctx, name)
			}
		}
		if err == nil {
			return nil
		}
		select {
		case <-time.After(20 * time.Millisecond):
		case <-ctx.Done():
			if d.alive.Err() != nil {
				return context.Cause(d.alive)
			}
			return fmt.Errorf("the demo did not become ready (%w): %w", ctx.Err(), err)
		}
	}
}
