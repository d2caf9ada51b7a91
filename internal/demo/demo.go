// Package demo runs the whole system on loopback with no set-up: PostgreSQL as a child, and
// the embedded broker, the sandbox and the three services in this process.
//
// The services are the very ones that "backstep serve" runs, and still reach each other only
// through Kafka. In a profile, each part's goroutines carry the label part=NAME.
package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"regexp"
	"runtime/pprof"
	"slices"
	"strconv"
	"sync"
	"syscall"

	"github.com/backstep/backstep/internal/postgres"
	"github.com/backstep/backstep/internal/sandbox"
	"github.com/backstep/backstep/pkg/kafka"
	"github.com/backstep/backstep/services/inventory"
	"github.com/backstep/backstep/services/orders"
	"github.com/backstep/backstep/services/payments"
)

// The fixed ports, which docker-compose.yml shares. PostgreSQL takes any free port.
const (
	consolePort   = 8080
	ordersPort    = 8081
	paymentsPort  = 8082
	inventoryPort = 8083
	sandboxPort   = 8084
	kafkaPort     = 9092
)

// Config sets up a demo. Only Dir is required.
type Config struct {
	// Dir keeps everything across restarts. One demo at a time can use it.
	Dir string
	// RandomPorts picks free ports in place of the fixed ones.
	RandomPorts bool
	// Kafka and Postgres name existing servers to use in place of the demo's own. The demo
	// marks what it creates there, refuses what it did not create, and drops nothing.
	Kafka    []string
	Postgres string
	// Prefix starts the names of topics, groups, databases and roles. The default is "backstep".
	Prefix string
	// Logger gets every part's log. Nil discards.
	Logger *slog.Logger

	// Each of these, if set, may change a part's settings just before it starts.
	Orders    func(*orders.Config)
	Payments  func(*payments.Config)
	Inventory func(*inventory.Config)
	Sandbox   func(*sandbox.Config)
}

func (c Config) port(fixed int) int {
	if c.RandomPorts {
		return 0
	}
	return fixed
}

// Demo is a running demo.
type Demo struct {
	Environment
	// Cluster is the Kafka cluster in use.
	Cluster kafka.Cluster
	// Postgres is the demo's own server, or nil if it was given one.
	Postgres *postgres.Server

	config Config
	folder *folder
	// alive ends, with the cause, when a part stops by itself.
	alive context.Context
	fail  context.CancelCauseFunc
	// stops undoes the start, last first.
	stops    []func() error
	stopping sync.Once
	stopped  error
}

var prefixPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,49}$`)

// Start returns once an order can complete, and demo.env says so. ctx bounds only the start;
// the demo then runs until Stop. If Start fails, it leaves nothing running.
func Start(ctx context.Context, config Config) (*Demo, error) {
	config.Prefix = cmp.Or(config.Prefix, "backstep")
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	if !prefixPattern.MatchString(config.Prefix) {
		return nil, fmt.Errorf("the prefix %q must be up to 50 letters, digits, dots, dashes and underscores", config.Prefix)
	}
	if err := checkVariables(); err != nil {
		return nil, err
	}
	folder, err := openFolder(ctx, config.Dir)
	if err != nil {
		return nil, err
	}
	d := &Demo{Environment: Environment{Prefix: config.Prefix}, config: config, folder: folder}
	d.alive, d.fail = context.WithCancelCause(context.Background())
	d.onStop(folder.lock.Unlock)
	paceCollector(d.alive)
	if err := d.start(ctx); err != nil {
		return nil, errors.Join(err, d.Stop())
	}
	return d, nil
}

func (d *Demo) start(ctx context.Context) error {
	if was := d.folder.Placement; was != "" && was != d.config.placement() {
		return fmt.Errorf("the demo in %s began with %q, and its data is there; start it the same way, or choose another --dir", d.folder.dir, was)
	}
	// Ports come first, so that a taken one is reported before any slow work.
	listeners, err := d.listen()
	if err != nil {
		return err
	}
	if err := d.startStorage(ctx); err != nil {
		return err
	}
	d.startParts(listeners)
	if err := d.awaitReady(ctx); err != nil {
		return err
	}
	if d.folder.Placement == "" {
		if err := d.seed(ctx); err != nil {
			return fmt.Errorf("add the sample stock: %w", err)
		}
		d.folder.Placement = d.config.placement()
		if err := d.folder.saveIdentity(); err != nil {
			return err
		}
	}
	d.onStop(d.folder.withdraw)
	return d.folder.announce(d.Environment)
}

// listen opens each part's port, and notes its URL.
func (d *Demo) listen() (map[string]net.Listener, error) {
	listeners := map[string]net.Listener{}
	for _, each := range []struct {
		name string
		port int
		url  *string
	}{
		{"orders", ordersPort, &d.OrdersURL},
		{"payments", paymentsPort, &d.PaymentsURL},
		{"inventory", inventoryPort, &d.InventoryURL},
		{"console", consolePort, &d.ConsoleURL},
		{"sandbox", sandboxPort, &d.StripeURL},
	} {
		listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(d.config.port(each.port)))
		if err != nil {
			return nil, explainPort(err, each.name, each.port)
		}
		d.onStop(func() error { _ = listener.Close(); return nil }) // A part that ran has closed it.
		listeners[each.name], *each.url = listener, "http://"+listener.Addr().String()
	}
	return listeners, nil
}

func explainPort(err error, part string, port int) error {
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("port %d, for %s, is taken; stop what uses it (another demo, or docker compose?), or pass --random-ports", port, part)
	}
	return err
}

// launch runs parts side by side. They stop together, before anything that was started earlier.
func (d *Demo) launch(parts map[string]runner) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	failures := make(chan error, len(parts))
	for name, run := range parts {
		running.Go(func() {
			pprof.Do(ctx, pprof.Labels("part", name), func(ctx context.Context) {
				switch err := run(ctx); {
				case ctx.Err() == nil:
					d.fail(fmt.Errorf("%s stopped: %w", name, cmp.Or(err, errors.New("it gave no reason"))))
				case err != nil && !errors.Is(err, context.Canceled):
					failures <- fmt.Errorf("stop %s: %w", name, err)
				}
			})
		})
	}
	d.onStop(func() (err error) {
		cancel()
		running.Wait()
		for len(failures) > 0 {
			err = errors.Join(err, <-failures)
		}
		return err
	})
}

func (d *Demo) onStop(stop func() error) { d.stops = append(d.stops, stop) }

// Wait returns nil when ctx ends, or the cause if a part stops by itself. Either way, call Stop.
func (d *Demo) Wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case <-d.alive.Done():
		return context.Cause(d.alive)
	}
}

// Stop ends every part, the services first, and frees the folder. The data stays. It may be
// called more than once.
func (d *Demo) Stop() error {
	d.stopping.Do(func() {
		for _, stop := range slices.Backward(d.stops) {
			d.stopped = errors.Join(d.stopped, stop())
		}
		d.fail(errors.New("the demo was stopped"))
	})
	return d.stopped
}
