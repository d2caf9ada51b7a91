package cli

import (
	"context"

	"github.com/backstep/backstep/internal/console"
	"github.com/backstep/backstep/internal/sandbox"
	"github.com/backstep/backstep/internal/service"
	"github.com/backstep/backstep/services/inventory"
	"github.com/backstep/backstep/services/orders"
	"github.com/backstep/backstep/services/payments"
)

// Each part's Config is its flags.
type serveCommand struct {
	Orders    serveOrders    `cmd:"" help:"Take orders, and say how each ends."`
	Payments  servePayments  `cmd:"" help:"Authorize, capture, void and refund."`
	Inventory serveInventory `cmd:"" help:"Hold, allocate, release and ship stock."`
	Console   serveConsole   `cmd:"" help:"Show every order, and the cases that wait for a person."`
	Sandbox   serveSandbox   `cmd:"" help:"Stand in for Stripe."`
}

func (serveCommand) Help() string {
	return `Each flag can also be set by the variable that its help names. A service migrates its own database,
but its topics must exist.

	backstep serve orders --database-url postgres://orders@db/orders --kafka-brokers kafka:9092 --tokens-file tokens
	backstep serve sandbox --key sk_test_sandbox --dir ./ledger`
}

type (
	serveOrders    orders.Config
	servePayments  payments.Config
	serveInventory inventory.Config
	serveConsole   console.Config
	serveSandbox   sandbox.Config
)

func (c serveOrders) Run(ctx context.Context) error {
	service.PaceCollector()
	return orders.Run(ctx, orders.Config(c))
}

func (c servePayments) Run(ctx context.Context) error {
	service.PaceCollector()
	return payments.Run(ctx, payments.Config(c))
}

func (c serveInventory) Run(ctx context.Context) error {
	service.PaceCollector()
	return inventory.Run(ctx, inventory.Config(c))
}

func (c serveConsole) Run(ctx context.Context) error { return console.Run(ctx, console.Config(c)) }
func (c serveSandbox) Run(ctx context.Context) error { return sandbox.Run(ctx, sandbox.Config(c)) }
